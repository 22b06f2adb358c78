"""A handle whose folder now holds another graph."""

import shutil
from datetime import timedelta

import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.graph import MediaGraph
from support.rows import DIM, asset, column, payload

READS = {
    "query": lambda graph: graph.query("MATCH (n:Frame) RETURN n.id, n.blob_data"),
    "stream": lambda graph: graph.stream("MATCH (n:Asset) RETURN n.id").read_all(),
    "table": lambda graph: graph.table("Entities").to_table(),
    "assets": lambda graph: graph.assets(),
    "find_asset": lambda graph: graph.find_asset("hash-x"),
    "payloads": lambda graph: graph.payloads(["a-f0", "x-f0"]),
    "nearest": lambda graph: graph.nearest([1.0] * DIM),
    "info": lambda graph: graph.info(),
    "check": lambda graph: graph.check(),
    "refresh": lambda graph: graph.refresh(),
    "append": lambda graph: graph.append(**asset("z")),
}


@pytest.fixture(params=["a new graph", "a copy that went its own way"])
def rival(request, empty, tmp_path):
    """Another graph with no rows, which the tests fill and move into the folder of `empty`."""
    if request.param == "a new graph":
        return MediaGraph.create(tmp_path / "rival", DIM)
    return MediaGraph.open(shutil.copytree(empty.uri, tmp_path / "rival"))


def replace(graph, rival, names):
    for name in names:
        rival.append(**asset(name))
    shutil.rmtree(graph.uri)
    shutil.move(rival.uri, graph.uri)


@pytest.mark.parametrize("names", ["", "x", "xy"], ids=["shorter", "as long", "longer"])
def test_no_call_answers_from_the_other_graph(empty, rival, names):
    empty.append(**asset("a"))
    handles = {name: MediaGraph.open(empty.uri) for name in READS}
    replace(empty, rival, names)
    for name, read in READS.items():
        with pytest.raises(StoreError, match="was replaced"):
            read(handles[name])
    assert column(MediaGraph.open(empty.uri), "Assets", "id") == list(names)


def test_a_handle_that_has_opened_its_tables_says_why_their_files_are_gone(empty, rival):
    empty.append(**asset("a"))
    reader, due = MediaGraph.open(empty.uri), READS["nearest"](MediaGraph.open(empty.uri))
    assert all(reader.table(name).count_rows() for name in ("Assets", "MediaNodes"))
    replace(empty, rival, "x")
    for name in ("query", "assets", "payloads", "nearest"):
        with pytest.raises(StoreError, match="was replaced"):
            READS[name](reader)
    # The writer still has its newest ids and vectors in memory, but nothing else.
    assert READS["nearest"](empty) == due
    for name in ("query", "assets", "payloads"):
        with pytest.raises(StoreError, match="was replaced"):
            READS[name](empty)


def test_what_a_retired_version_loaded_is_not_taken_for_a_copys(empty, tmp_path):
    rival = MediaGraph.open(shutil.copytree(empty.uri, tmp_path / "rival"))
    empty.append(**asset("a"))
    assert empty.payloads(["a-f0"]) == [payload("a-f0")]
    rival.append(**asset("x"))
    rival.append(entities=[{"id": "e", "type": "PERSON", "name": "E"}])
    rival.compact(keep=timedelta(0))
    replace(empty, rival, "")
    assert empty.refresh()
    assert empty.payloads(["x-f0"]) == [payload("x-f0")]
