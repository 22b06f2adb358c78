"""Payloads are read only for returned rows, and from local blobs are not copied at all."""

import gc
import random
import shutil
import sys
from datetime import datetime, timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, CypherQuery, MediaGraph, _native, payload_buffers
from support.lance_tables import mapped_files, with_payloads, write
from support.small_graph import config_of

ROWS, SIZE = 240, 50_000
CONFIG = config_of(["Frame"], ["NEXT"])
IDS = [f"f{n}" for n in range(ROWS)]
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 8)).astype(np.float32)
TIMES = [datetime(1970, 1, 1) + timedelta(seconds=n) for n in range(ROWS)]
COLUMNS = {
    "id": IDS,
    "embedding": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 8),
    "start_time": TIMES,
    "end_time": TIMES,
}
EDGES = pa.table({"_src": IDS[:-1], "_dst": IDS[1:]})
PARAMETERS = {"q": VECTORS[100]}
# name: (query, the frames that it returns)
QUERIES = {
    "hop": ("MATCH (:Frame {id: 'f7'})-[:NEXT]->(n) RETURN n.blob_data", [8]),
    "top-k": (
        "MATCH (n:Frame) RETURN n.blob_data ORDER BY visual_similarity(n, $q) DESC LIMIT 1",
        [100],
    ),
    "path": (
        "MATCH (:Frame {id: 'f82'})<-[:NEXT*1..5]-(n) RETURN n.blob_data ORDER BY n.start_time",
        [77, 78, 79, 80, 81],
    ),
    "window": (
        "MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $q) DESC LIMIT 1 "
        "UNWIND temporal_window(n, before=3) AS m RETURN m.blob_data",
        [97, 98, 99],
    ),
    "carried through a sort": (
        "MATCH (n:Frame) WITH n.blob_data AS b, n.start_time AS t ORDER BY t DESC "
        "SKIP 1 LIMIT 2 RETURN b",
        [238, 237],
    ),
    "filtered late": (
        "MATCH (n:Frame)-[:NEXT]->(m) WITH n.blob_data AS b, m WHERE m.id ENDS WITH '239' RETURN b",
        [238],
    ),
}


def payload(n):
    return random.Random(n).randbytes(SIZE)


PAYLOADS = [payload(n) for n in range(ROWS)]


@pytest.fixture(scope="module", params=["plain", "blob-2.1", "blob-2.2", "blob-2.1 in memory"])
def frames(request, tmp_path_factory):
    encoding, _, remote = request.param.partition(" ")
    uri = "memory://frames" if remote else tmp_path_factory.mktemp("frames")
    return write(uri, COLUMNS, PAYLOADS, encoding, max_rows_per_file=80)


def in_file(buffer, folder):
    return any(
        first <= buffer.address and buffer.address + buffer.size <= end and str(folder) in path
        for first, end, path in mapped_files()
    )


@pytest.mark.parametrize("name", QUERIES)
def test_only_returned_payloads_are_read(frames, name):
    query, due = QUERIES[name]
    engine = CypherEngine(CONFIG, {"Frame": frames, "NEXT": EDGES})
    frames.io_stats_incremental()
    assert engine.execute(query, PARAMETERS)[0].to_pylist() == [PAYLOADS[n] for n in due]
    # The allowance of one payload covers ids, times, vectors and file footers.
    assert frames.io_stats_incremental().read_bytes < (len(due) + 1) * SIZE


def test_the_count_of_bytes_sees_the_engines_reads(tmp_path):
    frames = write(tmp_path, COLUMNS, PAYLOADS, "plain")
    CypherEngine(CONFIG, {"Frame": frames}).execute("MATCH (n:Frame) RETURN n.blob_data")
    assert frames.io_stats_incremental().read_bytes >= ROWS * SIZE


@pytest.mark.parametrize("name", QUERIES)
def test_the_rows_are_the_same_with_a_rule_off(frames, name):
    query, due = QUERIES[name]
    engine = CypherEngine(CONFIG, {"Frame": frames, "NEXT": EDGES})
    for rule in _native.RULES:
        rows = engine.execute(query, PARAMETERS, disabled_rules=[rule])
        assert rows[0].to_pylist() == [PAYLOADS[n] for n in due], rule


def test_returning_a_node_reads_no_payload(frames):
    frames.io_stats_incremental()
    nodes = CypherQuery("MATCH (n:Frame) RETURN n").with_config(CONFIG).execute({"Frame": frames})
    assert "blob_data" not in nodes.schema.field("n").type.names
    assert frames.io_stats_incremental().read_bytes < SIZE


def test_explain_shows_the_fetch_above_the_limit(frames):
    engine = CypherEngine(CONFIG, {"Frame": frames, "NEXT": EDGES})
    plan = engine.explain(QUERIES["carried through a sort"][0]).lower()
    assert "blob_data" in plan
    assert plan.index("fetch") < plan.index("sort")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_a_graphs_payloads_lie_in_its_mapped_file_and_outlive_it(tmp_path):
    folder = tmp_path / "library"
    graph = MediaGraph.create(folder, embedding_dim=8)
    graph.append(media=COLUMNS | {"type": ["IMAGE"] * ROWS, "blob_data": PAYLOADS})
    query, due = QUERIES["window"]
    graph.query(query, PARAMETERS)
    allocated = pa.total_allocated_bytes()
    result = graph.query(query, PARAMETERS)
    assert pa.total_allocated_bytes() - allocated < SIZE
    buffers = payload_buffers(result[0])
    assert all(in_file(buffer, folder / "MediaNodes.lance") for buffer in buffers)

    graph.close()
    del graph, result
    gc.collect()
    shutil.rmtree(folder)
    assert [buffer.to_pybytes() for buffer in buffers] == [PAYLOADS[n] for n in due]

    del buffers
    gc.collect()
    assert not any(str(folder) in path for _, _, path in mapped_files())


@pytest.mark.parametrize("encoding", ["plain", "blob-2.1", "blob-2.2"])
def test_null_empty_and_large_payloads_mix(tmp_path, encoding):
    values = [b"a", None, b"", payload(1) * 3, None, b"b", b""]
    frames = write(tmp_path, {"id": range(7)}, values, encoding, max_rows_per_file=4)
    frames.delete("id = 0")
    query = CypherQuery("MATCH (n:Frame) RETURN n.blob_data ORDER BY n.id DESC").with_config(CONFIG)
    column = query.execute({"Frame": frames})[0]
    assert column.to_pylist() == values[:0:-1]
    assert payload_buffers(column[1:]) == values[-2:0:-1]


@pytest.mark.parametrize("encoding", ["plain-32-bit", "blob-2.1"])
def test_a_result_above_2_gib(tmp_path, encoding):
    block = random.Random(0).randbytes(8 << 20)
    frames = write(tmp_path, {"id": [0, 1]}, [b"0" + block, b"1" + block], encoding)
    query = "UNWIND range(0, 269) AS i MATCH (n:Frame {id: i % 2}) RETURN i, n.blob_data"
    result = CypherEngine(CONFIG, {"Frame": frames}).execute(query)
    result.validate()
    buffers = payload_buffers(result["n.blob_data"])
    assert sum(buffer.size for buffer in buffers) == 270 * (len(block) + 1) > 2 << 30
    assert [buffer[:1].to_pybytes() for buffer in buffers] == [b"0", b"1"] * 135
    assert buffers[-1][1:].to_pybytes() == block


def test_an_append_is_seen_without_reading_the_old_rows_again(tmp_path):
    def batch(first, count):
        vectors = np.random.default_rng(first).normal(size=count * 64).astype(np.float32)
        embedding = pa.FixedSizeListArray.from_arrays(vectors, 64)
        columns = {"id": range(first, first + count), "embedding": embedding}
        return with_payloads(columns, [b"%d" % n for n in columns["id"]], "blob-2.1")

    old, new = batch(0, 4000), batch(4000, 2)
    frames = lance.write_dataset(old, tmp_path, data_storage_version="2.1")
    query = "MATCH (n:Frame) RETURN n.blob_data ORDER BY visual_similarity(n, $q) DESC LIMIT 1"
    parameters = {"q": new["embedding"][1].as_py()}
    before = CypherEngine(CONFIG, {"Frame": frames})
    answer = before.execute(query, parameters)

    frames.insert(new)
    frames.io_stats_incremental()
    after = CypherEngine(CONFIG, {"Frame": frames}, previous=before)
    assert after.execute(query, parameters)[0].to_pylist() == [b"4001"]
    assert frames.io_stats_incremental().read_bytes < old["embedding"].nbytes / 10
    assert before.execute(query, parameters) == answer

    frames.delete("id = 4001")
    assert (
        CypherEngine(CONFIG, {"Frame": frames}, previous=after).execute(query, parameters) == answer
    )
