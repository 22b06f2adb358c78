"""Queries as the graph under them changes."""

import os
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.messages import public_message
from lance_mmkg.store import VersionRetiredError
from support.files import data_files
from support.rows import asset, payload
from support.searching import ScriptedChat

CLIPS = "MATCH (c:Clip)-->(:Person) RETURN c.id, c.text, c.blob_data ORDER BY c.id"


def clips(graph):
    return [tuple(row.values()) for row in graph.query(CLIPS).to_pylist()]


def expected(names, **texts):
    return [(f"{name}-clip", texts.get(name), payload(f"{name}-clip")) for name in names]


def test_an_empty_graph_answers(empty):
    assert clips(empty) == []


def test_a_refreshed_reader_sees_each_kind_of_change(graph):
    reader = MediaGraph.open(graph.uri)

    def caption():
        with graph.transaction() as writes:
            writes.set_text({"b-clip": "hello"})

    seen = expected("ab")
    for change, after in [
        (lambda: graph.append(**asset("c")), expected("abc")),
        (caption, expected("abc", b="hello")),
        (graph.compact, expected("abc", b="hello")),
        (lambda: graph.remove("a"), expected("bc", b="hello")),
        (lambda: graph.add_columns("MediaNodes", pa.field("x", pa.int8())), None),
        (graph.index, None),
    ]:
        change()
        assert clips(reader) == seen
        assert reader.refresh()
        seen = after or seen
        assert clips(reader) == clips(graph) == seen


def test_results_outlive_their_version_and_later_reads_say_why_they_fail(graph):
    result = graph.query(CLIPS)
    unused, half_used = MediaGraph.open(graph.uri), MediaGraph.open(graph.uri)
    half_used.query("MATCH (c:Clip) RETURN c.id")
    graph.remove("a")
    graph.compact(timedelta(0))
    assert result["c.blob_data"].to_pylist() == [payload("a-clip"), payload("b-clip")]
    for reader in (unused, half_used):
        with pytest.raises(VersionRetiredError):
            clips(reader)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's memory map")
def test_payloads_are_mapped_after_compaction_and_old_files_let_go(graph):
    clips(graph)
    graph.compact(timedelta(0))
    address = graph.query(CLIPS)["c.blob_data"].chunk(0).buffers()[2].address
    (line,) = [row for row in Path("/proc/self/maps").read_text().splitlines() if graph.uri in row]
    start, end = (int(part, 16) for part in line.split()[0].split("-"))
    assert start <= address < end
    assert not line.endswith("(deleted)")


def test_a_lost_file_is_the_stores_error(graph):
    for path in Path(graph.uri, "Entities.lance", "data").iterdir():
        path.unlink()
    # The writer still has its newest names in memory.
    reader = MediaGraph.open(graph.uri)
    for read in (reader.query, lambda cypher: reader.stream(cypher).read_all()):
        with pytest.raises(StoreError, match="check --repair"):
            read("MATCH (p:Person) RETURN p.name")


@pytest.mark.parametrize("damage", [lambda f: os.truncate(f, 1), lambda f: (f.unlink(), f.mkdir())])
def test_a_payload_that_cannot_be_mapped_is_the_stores_error(graph, damage):
    graph.query("MATCH (c:Clip) RETURN size(c.blob_data)")  # Now it knows where they lie.
    damage(data_files(graph, "MediaNodes")[0])
    for read in (graph.query, lambda cypher: graph.stream(cypher).read_all()):
        with pytest.raises(StoreError, match="check --repair") as raised:
            read("MATCH (c:Clip) RETURN c.blob_data")
        assert Path(graph.uri).parent.name not in public_message(raised.value, graph.uri)


@pytest.mark.parametrize(
    "work",
    [
        lambda graph: graph.search("a taxi", include_visual=False),
        lambda graph: graph.supercut(["a-f0"], Path(graph.uri).parent / "film.mp4"),
        lambda graph: graph.tag("Ada", node_ids=["a-f0"]),
        lambda graph: graph.enrich(),
        lambda graph: graph.reembed(text_only=True),
        lambda graph: graph.ask("Any taxi?", model=ScriptedChat("")),
        lambda graph: list(graph.ask_stream("Any taxi?", model=ScriptedChat(""))),
    ],
)
def test_all_work_on_a_damaged_graph_points_to_the_repair(graph, work, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for name in ("MediaNodes", "Entities", "TemporalEdges"):
        os.truncate(data_files(graph, name)[0], 1)
    with pytest.raises(StoreError, match="check --repair"):
        work(MediaGraph.open(graph.uri))
