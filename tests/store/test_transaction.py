import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError, StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import DuplicateAssetError, retention, transaction
from support import writers
from support.rows import DIM, assert_holds, asset, column


def data_files(graph):
    return set(Path(graph.uri).glob("MediaNodes.lance/data/*"))


def sentences(**texts):
    vectors = np.ones((len(texts), 384))
    return {"node_id": list(texts), "text": list(texts.values()), "vector": vectors}


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(transaction, "FLUSH_BYTES", 100_000)


def test_rows_stream_to_disk_and_appear_together(empty, small_buffer):
    before = pa.total_allocated_bytes()
    with empty.transaction() as writes:
        for name in "abcdefgh":
            writes.append(**asset(name, size=50_000))
        assert len(data_files(empty)) == 8
        assert pa.total_allocated_bytes() - before < 200_000
        assert_holds(MediaGraph.open(empty.uri), "")
    assert writes.version == 2
    assert_holds(empty, "abcdefgh", size=50_000)


def test_an_exception_stores_nothing_and_leaves_no_files(graph, small_buffer):
    files = data_files(graph)
    with pytest.raises(KeyboardInterrupt), graph.transaction() as writes:
        writes.append(**asset("c", size=50_000))
        raise KeyboardInterrupt
    assert not graph.refresh()
    assert data_files(graph) == files
    with pytest.raises(StoreError, match="has ended"):
        writes.append(**asset("d"))


def test_a_swallowed_write_error_still_stops_the_commit(graph, small_buffer, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    with pytest.raises(StoreError, match="has failed"), graph.transaction() as writes:
        monkeypatch.setattr(transaction, "write_rows", full_disk)
        with pytest.raises(StoreError, match="No space"):
            writes.append(**asset("c", size=50_000))
        monkeypatch.undo()
    assert not graph.refresh()


def test_edges_may_come_first_and_rows_are_counted_across_calls(empty):
    rows = asset("a")
    with empty.transaction() as writes:
        writes.append(temporal_edges=rows.pop("temporal_edges"))
        writes.append(**rows)
    assert_holds(empty, "a")
    writes = empty.transaction()
    writes.append(asset("b")["media"])
    writes.append(asset("b")["media"])
    with pytest.raises(InvalidInputError, match="row 4: id 'b-f0' repeats row 0"):
        writes.commit()


def test_linking_twice_adds_once(graph):
    cat = {"id": "cat", "type": "OBJECT", "name": "cat"}
    seen = {"source_id": "a-clip", "target_id": "cat", "type": "CONTAINS", "confidence": 0.5}
    for _ in range(2):
        with graph.transaction() as writes:
            writes.link([cat, cat], [seen, seen, *asset("a")["semantic_edges"]])
        assert writes.version == 4
    assert column(graph, "Entities", "id") == ["a-p", "b-p", "cat"]
    assert column(graph, "SemanticEdges", "confidence") == [None, None, 0.5]


def test_setting_text_leaves_payloads_where_they_are(empty):
    empty.append(**asset("a", size=100_000))
    files = data_files(empty)
    with empty.transaction() as writes:
        writes.set_text({"a-f1": "a dog", "a-clip": "it's"})
    assert column(empty, "MediaNodes", "text") == [None, "a dog", None, "it's"]
    assert sum(path.stat().st_size for path in data_files(empty) - files) < 10_000
    assert_holds(empty, "a", size=100_000)
    with pytest.raises(NotFoundError, match="'nope'"), empty.transaction() as writes:
        writes.set_text({"a-f0": "x", "nope": "y"})
    assert empty.version == 3


def test_setting_text_beside_deleted_rows(graph):
    graph.compact()
    graph.remove("a")
    with graph.transaction() as writes:
        writes.set_text({"b-f1": "kept"})
    assert column(graph, "MediaNodes", "text") == [None, "kept", None, None]
    assert_holds(graph, "b")


def test_sentence_vectors_follow_their_text(graph):
    graph.append(text_vectors=sentences(**{"a-f0": "x", "a-f1": "x", "b-f0": "x"}), text_model="m")
    with graph.transaction(text_model="m") as writes:
        writes.set_text({"a-f0": "new", "a-f1": "no vector"})
        writes.append(text_vectors=sentences(**{"a-f0": "new"}))
    assert column(graph, "TextVectors", "text") == ["x", "new"]
    graph.remove("a")
    assert column(graph, "TextVectors", "node_id") == ["b-f0"]


def test_another_process_stages_and_this_one_commits(empty):
    with ProcessPoolExecutor(1, writers.processes) as pool:
        staged, rival = pool.map(writers.stage, [empty.uri] * 2, "aa")
    assert len(pickle.dumps(staged)) < 20_000
    empty.compact(timedelta(0))
    assert empty.commit(staged) == 2
    for again in (staged, rival):
        with pytest.raises(DuplicateAssetError):
            empty.commit(again)
    empty.compact(timedelta(0))
    assert_holds(empty, "a", size=20_000)
    assert len(data_files(empty)) == 1


def test_an_abandoned_stage_is_cleaned_and_then_refused(empty, tmp_path, monkeypatch):
    staged = writers.stage(empty.uri, "a")
    with pytest.raises(InvalidInputError, match="another graph"):
        MediaGraph.create(tmp_path / "other", DIM).commit(staged)
    monkeypatch.setattr(retention, "HANDOVER_SECONDS", 0)
    empty.compact()
    assert not data_files(empty)
    with pytest.raises(StoreError, match="stage again"):
        empty.commit(staged)


def test_compacting_spares_an_open_transaction(graph, small_buffer):
    rows = asset("c", size=50_000)
    with MediaGraph.open(graph.uri).transaction() as writes:
        writes.append(rows.pop("media"))
        graph.remove("a", "b")
        graph.compact(timedelta(0))
        writes.append(**rows)
    graph.refresh()
    assert_holds(graph, "c", size=50_000)
