"""Commits find rows by key through the index files, and read back nothing that they just wrote."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.store import index_files, tails
from lance_mmkg.store.schema import EDGE_TABLES, INDEXED_KEYS
from support.files import flip
from support.indexed import assert_true, pinned_files
from support.rows import asset

KEYS = INDEXED_KEYS | {name: ["source_id", "target_id"] for name in EDGE_TABLES}


def add(graph, name, frames=12):
    rows = asset(name, frames, size=1)
    ids = rows["media"]["id"]
    vectors = {"node_id": ids, "text": ids, "vector": np.ones((len(ids), 384))}
    with graph.transaction(text_model="made-up") as writes:
        writes.append(**rows, text_vectors=vectors)


def assert_found(graph):
    """Lookups give what a scan gives, from this handle and from a new one."""
    for handle in (graph, MediaGraph.open(graph.uri)):
        snapshot = handle._view.snapshot
        for name, columns in KEYS.items():
            for column in columns:
                rows = snapshot.table(name).to_table([column], with_row_address=True)
                keys = pa.array([*rows[column].to_pylist()[::3], "b-f1", "b", "absent", None])
                due = rows.filter(pc.is_in(rows[column], keys.drop_null()))
                assert snapshot.rows(name, column, keys).to_pylist() == due.to_pylist()


@pytest.fixture
def scanned(monkeypatch):
    """The (column, rows) of each scan that the engine asks of Lance."""
    made, scan = [], LanceSource.scan

    def watched(source, column, start, length):
        made.append((column, length))
        return scan(source, column, start, length)

    monkeypatch.setattr(LanceSource, "scan", watched)
    return made


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(index_files, "LEAST_ROWS", 2)
    monkeypatch.setattr(tails, "TAIL_ROWS", 20)


def test_lookups_follow_edits_and_outlast_damage(empty, small_files):
    for name in "abc":
        add(empty, name, frames=100 if name == "a" else 12)
    # Two edges between distant nodes get no adjacency in their file.
    ends = [("a-f0", "c-f9"), ("c-f9", "a-f1")]
    far = [{"source_id": a, "target_id": b, "type": "NEXT_SCENE"} for a, b in ends]
    add(empty, "d", frames=100)
    empty.append(temporal_edges=[*far, far[0] | {"source_id": "d-f99", "target_id": "d-f98"}])
    assert_found(empty)
    with empty.transaction() as writes:
        writes.delete(["b"])
        writes.append(**asset("b", frames=2) | {"entities": None})
        writes.update(
            "Assets", [{"id": "b", "name": "renamed"}, {"id": "c", "content_hash": "new"}]
        )
        writes.update("MediaNodes", [{"id": "c-f1", "asset_id": "b"}])
        writes.delete(["b-f0", "c-f2"])
    assert_found(empty)
    assert (empty.find_asset("hash-c"), empty.find_asset("new")) == (None, "c")
    for file in pinned_files(empty, "tier-*"):
        flip(file, file.stat().st_size // 3)
    assert_found(MediaGraph.open(empty.uri))
    for file in pinned_files(empty, "deleted-*")[1:]:
        file.unlink()
    assert_found(MediaGraph.open(empty.uri))


def test_a_new_handle_commits_without_reading_a_key_column(empty, scanned):
    add(empty, "a", frames=2000)
    empty.append(
        assets=[{"id": str(n), "name": str(n), "content_hash": str(n)} for n in range(300)]
    )
    scanned.clear()
    with pytest.raises(InvalidInputError, match="'a-f0' is already in the graph"):
        MediaGraph.open(empty.uri).append(asset("a")["media"])
    add(MediaGraph.open(empty.uri), "b")
    MediaGraph.open(empty.uri).delete(["a-f7"])
    MediaGraph.open(empty.uri).remove("7")
    assert max(rows for _, rows in scanned) < 30


def test_a_writer_reads_nothing_back_and_keeps_none_of_the_callers_memory(empty, scanned):
    starts = np.arange(301).astype("datetime64[us]")
    rows = asset("a", frames=300)
    rows["media"] |= {"start_time": starts, "end_time": starts}
    empty.append(**rows)
    starts[:] = 0
    for name in "bc":
        empty.append(**asset(name, frames=300))
    assert scanned == []
    empty.update("MediaNodes", [{"id": "c-f1", "text": "Ada"}])
    empty.append(**asset("d", frames=300))
    assert_true(empty, "d")
    assert empty.query("MATCH (n:Frame) WHERE text_match(n, 'ada') > 0 RETURN n.id").num_rows == 1
    start = empty.query("MATCH (n:Frame {id: 'a-f7'}) RETURN n.start_time")[0][0]
    assert start.value == 7
