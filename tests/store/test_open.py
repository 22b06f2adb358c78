import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lance
import numpy as np
import pytest
from lance_mmkg.errors import InvalidInputError, ModelError, NotFoundError, StoreError
from lance_mmkg.graph import MediaGraph
from support.rows import DIM, assert_holds, asset


def test_a_default_graph_records_its_model_without_loading_it(tmp_path):
    script = """
import sys
from lance_mmkg.graph import MediaGraph
graph = MediaGraph.create(sys.argv[1])
print(graph.embedding_model, graph.embedding_dim, "torch" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.split() == ["ViT-B-16-SigLIP2/webli", "768", "False"]


@pytest.mark.parametrize("name", ["my library", "日本語", "50% #1?", "it's", "a%20b", "x.lance"])
def test_any_folder_name_works(tmp_path, name):
    MediaGraph.create(tmp_path / name, DIM).append(**asset("a"))
    graph = MediaGraph.open((tmp_path / name).as_uri())
    graph.compact()
    assert_holds(graph, "a")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_graph_can_be_moved_and_outlives_a_change_of_directory(graph, tmp_path, monkeypatch):
    shutil.move(graph.uri, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    moved = MediaGraph.open("moved")
    monkeypatch.chdir("/")
    assert_holds(moved, "ab")


def test_opening_what_is_not_a_graph_makes_nothing(tmp_path):
    with pytest.raises(StoreError, match="there is no graph at"):
        MediaGraph.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_create_never_overwrites(graph, tmp_path):
    with pytest.raises(StoreError, match="already a graph"):
        MediaGraph.create(graph.uri, DIM)
    with pytest.raises(ModelError, match="8 dimensions, not 4"):
        MediaGraph.create(graph.uri, 4, exist_ok=True)
    assert_holds(MediaGraph.create(graph.uri, exist_ok=True), "ab")

    shutil.rmtree(Path(graph.uri, "_graph.lance"))
    with pytest.raises(StoreError, match="already holds rows"):
        MediaGraph.create(graph.uri, DIM)
    (tmp_path / "film.mp4").touch()
    with pytest.raises(StoreError, match="is a file"):
        MediaGraph.create(tmp_path / "film.mp4", DIM)


@pytest.mark.parametrize("dim", [0, -1, 1.5, "768"])
def test_a_dimension_is_a_positive_whole_number(tmp_path, dim):
    with pytest.raises(InvalidInputError, match="embedding_dim"):
        MediaGraph.create(tmp_path, dim)


def test_a_newer_format_is_refused(graph):
    records = lance.dataset(f"{graph.uri}/_graph.lance")
    records.update_schema_metadata({"lance_mmkg": json.dumps({"format_version": 3})})
    for read in (lambda: MediaGraph.open(graph.uri), graph.refresh, graph.append):
        with pytest.raises(StoreError, match=r"has format 3.* upgrade lance-mmkg"):
            read()


def test_readers_stay_on_their_version_until_they_refresh(graph):
    reader, steady = MediaGraph.open(graph.uri), graph.snapshot()
    graph.append(**asset("c"))
    graph.remove("a")
    graph.compact()
    assert_holds(graph, "bc")
    assert_holds(reader, "ab")
    assert_holds(steady, "ab")
    assert reader.refresh()
    assert not reader.refresh()
    assert_holds(reader, "bc")


def test_an_earlier_snapshot_finds_rows_deleted_since(graph):
    graph.compact()
    reader = MediaGraph.open(graph.uri)
    earlier = reader.snapshot()
    graph.remove("a")
    reader.refresh()
    assert_holds(reader, "b")
    assert_holds(earlier, "ab")


def test_past_versions_open(graph):
    assert_holds(MediaGraph.open(graph.uri, version=1), "")
    assert_holds(MediaGraph.open(graph.uri, version=2), "a")
    for version in (0, -1, 4):
        with pytest.raises(NotFoundError, match="the latest is 3"):
            MediaGraph.open(graph.uri, version=version)


def test_a_stale_handle_writes_on_top_of_the_latest_version(graph):
    past = MediaGraph.open(graph.uri, version=2)
    with pytest.raises(InvalidInputError, match="already"):
        past.append(asset("b")["media"])
    assert past.append(**asset("c")) == 4
    assert_holds(past, "abc")


def test_a_replaced_graph_is_noticed(graph):
    shutil.rmtree(graph.uri)
    MediaGraph.create(graph.uri, DIM)
    with pytest.raises(StoreError, match="was replaced"):
        graph.append(**asset("c"))


def test_a_closed_graph_says_so(graph):
    with MediaGraph.open(graph.uri) as reader:
        assert reader.version == 3
    with pytest.raises(StoreError, match="is closed"):
        reader.info()


def test_models_are_never_mixed(tmp_path):
    graph = MediaGraph.create(tmp_path)
    graph.append(**asset("a", dim=768), model="ViT-B-16-SigLIP2")
    other = SimpleNamespace(name="ViT-B-16-SigLIP-256/webli", dim=768)
    for mix in (
        lambda: graph.append(**asset("b", dim=768), model=other.name),
        lambda: MediaGraph.open(tmp_path, embedder=other),
        lambda: MediaGraph.create(tmp_path, embedder=other, exist_ok=True),
    ):
        with pytest.raises(ModelError, match="were made by ViT-B-16-SigLIP2/webli"):
            mix()
    assert_holds(graph, "a")


def test_a_graph_adopts_a_model_only_before_it_has_vectors(empty, tmp_path):
    late = empty.transaction(model="mine")
    late.append(**asset("b"))
    empty.append(**asset("a"))
    with pytest.raises(ModelError, match="no recorded model"):
        late.commit()

    fresh = MediaGraph.create(tmp_path / "fresh", DIM)
    fresh.append(**asset("a"), model="mine")
    assert MediaGraph.open(fresh.uri).embedding_model == "mine"


def test_sentence_models_are_never_mixed(graph):
    rows = {"node_id": ["a-f0"], "text": ["hi"], "vector": np.ones((1, 384))}
    with pytest.raises(InvalidInputError, match="need text_model"):
        graph.append(text_vectors=rows)
    graph.append(text_vectors=rows, text_model="one")
    with pytest.raises(ModelError, match="were made by one"):
        graph.append(text_vectors=rows, text_model="two")


def test_the_dimension_may_be_a_numpy_integer(tmp_path):
    MediaGraph.create(tmp_path, np.int64(4))
    assert MediaGraph.open(tmp_path).embedding_dim == 4
