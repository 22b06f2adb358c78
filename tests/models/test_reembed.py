"""Giving a stored graph other models."""

import io
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import InvalidInputError, ModelError, StoreError
from lance_mmkg.models import SentenceModel
from PIL import Image
from support import writers
from support.files import data_files
from support.footage import ColourEmbedder
from support.reembedding import reembed
from support.rows import column

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}
SAID = "Завтра мы обсудим бюджет"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (16, 16), colour).save(file, "PNG")
    return file.getvalue()


def node(id_, kind="IMAGE", payload=None, dim=None, **more):
    row = {"id": id_, "type": kind, "start_time": 0.0, "end_time": 0.0, "asset_id": "a"}
    return row | {"blob_data": payload, "embedding": dim and [1.0] * dim} | more


def old_graph(folder, dim):
    """A clip of two frames, a photo, and speech with and without a sentence vector."""
    graph = MediaGraph.create(folder / "graph", dim, model="old")
    frames = [node(name, payload=png(colour), dim=dim) for name, colour in COLOURS.items()]
    graph.append(
        [node("clip", "VIDEO_CLIP", b"never read", dim), *frames[:2]],
        [{"source_id": f, "target_id": "clip", "type": "PART_OF"} for f in ("red", "green")],
    )
    graph.append(
        [frames[2], *(node(id_, "AUDIO_SEGMENT", text=SAID) for id_ in ("stored", "appended"))],
        text_vectors=[{"node_id": "stored", "text": SAID, "vector": [1.0] * 384}],
        text_model="old-sentences",
    )
    return graph


@pytest.fixture(params=[12, 5], ids=["same length", "other length"])
def graph(tmp_path, request):
    return old_graph(tmp_path, request.param)


def embeddings(graph):
    rows = graph.query("MATCH (n:Media) WHERE n.embedding IS NOT NULL RETURN n.id, n.embedding")
    return dict(zip(*(values.to_pylist() for values in rows.columns), strict=True))


def assert_reembedded(graph, colours=COLOURS):
    vectors = ColourEmbedder().embed_images([png(colour) for colour in colours.values()])
    expected = dict(zip(colours, vectors, strict=True))
    clip = expected["red"] + expected["green"]
    expected["clip"] = clip / np.linalg.norm(clip)
    assert embeddings(graph) == {id_: pytest.approx(v, abs=1e-6) for id_, v in expected.items()}
    assert (graph.embedding_model, graph.embedding_dim) == (ColourEmbedder.name, 12)
    assert graph.text_model == SentenceModel.name
    stored = column(graph, "TextVectors", "vector")
    np.testing.assert_allclose(stored, SentenceModel().embed([SAID, SAID]), atol=1e-6)
    assert graph.check().problems == []


def test_every_vector_is_made_again_in_one_commit_that_writes_no_payload(graph, cache):
    before, old, files = graph.version, embeddings(graph), data_files(graph, "MediaNodes")
    report = graph.reembed(embedder=ColourEmbedder())
    assert (report.version, report.embeddings, report.text_vectors) == (before + 1, 4, 2)
    assert_reembedded(graph)
    new_files = set(data_files(graph, "MediaNodes")) - set(files)
    assert new_files
    assert not any(b"PNG" in file.read_bytes() for file in new_files)
    assert embeddings(MediaGraph.open(graph.uri, before)) == old
    assert [file.suffix for file in cache.rglob("*") if file.is_file()] in ([], [".lock"])

    assert graph.nearest(png(COLOURS["blue"]), 1)["id"].to_pylist() == ["blue"]
    assert graph.search(png(COLOURS["blue"]))[0].chunk_id == "blue"
    graph.append([node("later", "AUDIO_SEGMENT")])
    graph.compact(timedelta(0))
    assert_reembedded(graph)
    assert graph.payloads(["blue"]) == [png(COLOURS["blue"])]


def test_the_earlier_models_can_be_restored(graph):
    before, old = graph.version, embeddings(graph)
    graph.reembed(embedder=ColourEmbedder())
    graph.restore(before)
    assert (embeddings(graph), graph.embedding_model) == (old, "old")


def test_an_index_and_added_columns_survive(graph):
    graph.add_columns("TextVectors", pa.field("note", pa.string()))
    graph.index()
    graph.reembed(embedder=ColourEmbedder())
    assert_reembedded(graph)
    assert len(graph.table("MediaNodes").describe_indices()) == 1
    assert graph.nearest(png(COLOURS["blue"]), 1)["id"].to_pylist() == ["blue"]


@pytest.mark.parametrize("payload", [None, b"not a picture"])
def test_an_embedding_that_cannot_be_made_again_is_lost_only_on_request(tmp_path, payload):
    graph = old_graph(tmp_path, 12)
    before = graph.append([node("brought", payload=payload, dim=12), node("bare", payload=payload)])
    with pytest.raises(InvalidInputError, match=r"1 node.*'brought'.*--discard"):
        graph.reembed(embedder=ColourEmbedder())
    assert MediaGraph.open(graph.uri).version == before
    assert graph.reembed(embedder=ColourEmbedder(), discard=True).discarded == ("brought",)
    assert_reembedded(graph)


def test_text_alone_can_be_embedded_again(tmp_path, mmkg):
    graph = old_graph(tmp_path, 5)
    old = embeddings(graph)
    assert mmkg("reembed", graph.uri, "--text-only", "--json").json["text_vectors"] == 2
    graph.refresh()
    assert (embeddings(graph), graph.embedding_model) == (old, "old")
    assert graph.search("company finances", include_visual=False)[0].content == SAID
    assert "only one of" in mmkg("reembed", graph.uri, "--text-only", "--model", "x").err


def test_what_a_rival_writes_meanwhile_is_embedded_too(graph):
    rival, colours = MediaGraph.open(graph.uri), dict(COLOURS)

    def write(done, total):
        if len(colours) < 6:  # The last of them is left until the commit.
            name, colour = f"grey{len(colours)}", (9 * len(colours), 50, 50)
            colours[name] = colour
            rival.append([node(name, payload=png(colour), dim=rival.embedding_dim)])
            rival.compact(timedelta(0))

    model = ColourEmbedder()
    graph.reembed(embedder=model, on_progress=write)
    assert_reembedded(graph, colours)
    assert model.seen == len(colours) == 6


def test_a_rival_cannot_commit_the_old_models_vectors_afterwards(graph):
    rival, dim = MediaGraph.open(graph.uri), graph.embedding_dim
    with pytest.raises(ModelError, match="made by quarter-colours"), rival.transaction() as writes:
        writes.append([node("late", dim=dim)])
        graph.reembed(embedder=ColourEmbedder())
    with pytest.raises(ModelError, match="made by quarter-colours"):
        rival.append([node("later", dim=12)])
    assert_reembedded(MediaGraph.open(graph.uri))


def test_rows_written_for_another_length_are_refused(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", 5)
    with pytest.raises(StoreError, match="was replaced"), graph.transaction() as writes:
        writes.append([node("late", dim=5)])
        graph.reembed(embedder=ColourEmbedder())


def test_an_open_handle_stops_using_the_old_model(tmp_path):
    class Reversed(ColourEmbedder):
        name = "reversed"

    graph = MediaGraph.create(tmp_path / "graph", embedder=Reversed())
    graph.append([node("red", payload=png(COLOURS["red"]), dim=12)])
    MediaGraph.open(graph.uri).reembed(embedder=ColourEmbedder())
    assert graph.nearest(png(COLOURS["red"])).num_rows == 1
    graph.refresh()
    with pytest.raises(ModelError, match="quarter-colours"):
        graph.nearest(png(COLOURS["red"]))


def test_an_interrupted_run_keeps_its_work(tmp_path):
    graph = old_graph(tmp_path, 12)
    more = {f"grey{n}": (n, 50, 50) for n in range(30)}
    graph.append([node(name, payload=png(colour)) for name, colour in more.items()])

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    model = ColourEmbedder()
    with pytest.raises(KeyboardInterrupt):
        graph.reembed(embedder=model, on_progress=interrupt)
    assert (model.seen, graph.embedding_model) == (16, "old")
    graph.reembed(embedder=model)
    assert model.seen == 33
    assert_reembedded(graph, COLOURS | more)


def test_a_kill_at_any_step_leaves_the_old_vectors_or_the_new(tmp_path, cache):
    graph = MediaGraph.create(tmp_path / "graph", 5, model="old")
    graph.append([node("red", payload=png(COLOURS["red"]), dim=5)])
    new = {"red": pytest.approx(ColourEmbedder().embed_images([png(COLOURS["red"])])[0])}
    expected, seen = {"old": embeddings(graph), ColourEmbedder.name: new}, set()
    for crashed in writers.crashed_copies(graph, reembed, cache, least_steps=5):
        seen.add(crashed.embedding_model)
        assert embeddings(crashed) == expected[crashed.embedding_model]
        crashed.append([node("later", "AUDIO_SEGMENT")])
        crashed.reembed(embedder=ColourEmbedder())
        assert (embeddings(crashed), crashed.check().problems) == (new, [])
    assert seen == set(expected)
