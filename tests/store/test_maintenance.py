import time
from datetime import timedelta
from pathlib import Path

import lance
import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import VersionRetiredError, compaction
from support.files import files_holding
from support.rows import assert_holds, asset, column, payload

NOW = timedelta(0)


def test_removal_takes_nodes_and_every_edge_that_touches_them(graph):
    graph.append(
        temporal_edges=[
            {"source_id": "b-clip", "target_id": "a-clip", "type": "NEXT_SCENE"},
            {"source_id": "a-clip", "target_id": "b-clip", "type": "NEXT_SCENE"},
        ]
    )
    assert graph.remove("a.mp4") == 5
    assert_holds(graph, "b")
    assert column(graph, "Entities", "id") == ["a-p", "b-p"]
    graph.append(**asset("a") | {"entities": None})
    assert_holds(graph, "ab")


def test_removal_is_refused_whole_for_an_unknown_or_shared_name(graph):
    graph.append(assets=[{"id": "a2", "name": "a.mp4"}])
    with pytest.raises(NotFoundError, match="'nope'"):
        graph.remove("b", "nope")
    with pytest.raises(InvalidInputError, match="give one of the ids a, a2"):
        graph.remove("a.mp4")
    assert not graph.refresh()


@pytest.mark.parametrize("merged_first", [False, True])
def test_compacting_frees_removed_payloads_once_their_versions_retire(empty, merged_first):
    # One small asset among many rows: under the share at which Lance would rewrite a file.
    empty.append(**asset("a", frames=2))
    empty.append(**asset("b", frames=50))
    if merged_first:
        empty.compact()
    empty.remove("a")
    empty.compact()
    assert files_holding(empty, payload("a-f0"))
    assert empty.compact(NOW).bytes_freed > 0
    assert not files_holding(empty, payload("a-f0"))
    assert_holds(empty, "b", frames=50)


def test_compacting_keeps_empty_null_and_mappable_payloads(empty):
    payloads = {"p": b"first", "q": b"", "r": b"after an empty one", "s": None, "t": b"last"}
    for id_, data in payloads.items():
        row = {"id": id_, "type": "IMAGE", "start_time": 0.0, "end_time": 0.0, "blob_data": data}
        empty.append([row])
    report = empty.compact(NOW)
    assert (report.fragments_before, report.fragments_after) == (5, 1)
    assert empty.payloads(list(payloads)) == list(payloads.values())

    (file,) = Path(empty.uri).glob("MediaNodes.lance/data/*")
    places = column(empty, "MediaNodes", "blob_data")
    mapped = [p and file.read_bytes()[p["position"] :][: p["size"]] for p in places]
    assert mapped == list(payloads.values())


def test_compacting_twice_changes_nothing(graph):
    version = graph.compact(NOW).version
    again = graph.compact(NOW)
    assert (again.version, again.versions_retired, again.bytes_freed) == (version, 0, 0)


def test_a_retired_version_is_a_clear_error(graph):
    reader, unused = MediaGraph.open(graph.uri), MediaGraph.open(graph.uri)
    assert_holds(reader, "ab")
    assert graph.compact(NOW).versions_retired == 3
    for read in (
        lambda: MediaGraph.open(graph.uri, version=2),
        lambda: unused.payloads(["a-f0"]),
        reader.check,
    ):
        with pytest.raises(VersionRetiredError, match="was retired by compact"):
            read()
    assert reader.refresh()
    assert_holds(reader, "ab")


@pytest.mark.parametrize("loaded", ["n.id", "size(n.blob_data)"])
@pytest.mark.parametrize("method", ["query", "stream"])
def test_a_query_of_a_retired_version_is_a_clear_error(graph, method, loaded):
    """Whether its files go missing under Lance, or after the engine has located the payloads."""
    reader = MediaGraph.open(graph.uri)
    reader.query(f"MATCH (n:Media) RETURN {loaded}")
    graph.compact(NOW)
    with pytest.raises(VersionRetiredError, match="was retired by compact"):
        list(getattr(reader, method)("MATCH (n:Media) RETURN n.blob_data"))


def test_a_version_retired_in_the_middle_of_a_stream_is_a_clear_error(graph):
    batches = MediaGraph.open(graph.uri).stream(
        "UNWIND range(1, 100000) AS i RETURN i AS x UNION ALL "
        "MATCH (n:Media) RETURN size(n.blob_data) AS x"
    )
    assert batches.read_next_batch().num_rows > 0
    graph.compact(NOW)
    with pytest.raises(VersionRetiredError, match="was retired by compact"):
        batches.read_all()


def test_a_version_is_kept_for_a_time_after_it_is_replaced(graph, monkeypatch):
    """However old it is itself: someone may have opened it a moment ago."""
    boundary = time.time()
    time.sleep(0.01)
    graph.append(**asset("c"))
    monkeypatch.setattr(time, "time", lambda: boundary + 3600)
    assert graph.compact(timedelta(hours=1)).versions_retired == 2
    assert_holds(MediaGraph.open(graph.uri, version=3), "ab")


def test_writes_made_while_files_are_merged_survive(graph, monkeypatch):
    merge = compaction._rewrite

    def merge_beside_a_writer(base, groups):
        merge(base, groups)
        monkeypatch.undo()
        graph.append(**asset("c"))
        graph.remove("a")
        with graph.transaction() as writes:
            writes.set_text({"b-f0": "late"})

    monkeypatch.setattr(compaction, "_rewrite", merge_beside_a_writer)
    graph.compact(NOW)
    assert_holds(graph, "bc")
    assert "late" in column(graph, "MediaNodes", "text")
    assert not files_holding(graph, payload("a-f0"))


def test_check_finds_one_changed_bit(graph):
    (file,) = files_holding(graph, payload("b-f1"))
    content = bytearray(file.read_bytes())
    content[content.index(payload("b-f1")) + 100] ^= 1
    file.write_bytes(content)
    assert graph.check().problems == [
        "MediaNodes 'b-f1': the payload has changed since it was written"
    ]


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"short")])
def test_check_names_a_lost_file_and_goes_on(graph, damage):
    (file,) = files_holding(graph, payload("a-f0"))
    damage(file)
    report = MediaGraph.open(graph.uri).check()
    assert (report.ok, report.payloads) == (False, 4)
    assert [file.name in problem for problem in report.problems] == [True]


def test_check_finds_dangling_edges_and_repeated_ids(graph):
    def corrupt(draft):
        rows = draft.base.table("Entities").head(1)
        draft.change("Entities", lambda head: head.delete("id = 'b-p'") and None)
        draft.change("Entities", lambda head: lance.write_dataset(rows, head, mode="append"))

    graph._commit(corrupt)
    assert graph.check().problems == [
        "Entities: id 'a-p' repeats",
        "SemanticEdges: target_id 'b-p' is not an id in Entities",
    ]


def test_check_can_decode(empty, bikes):
    clip = {"type": "VIDEO_CLIP", "start_time": 0.0, "end_time": 10.0}
    empty.append([clip | {"id": "real", "blob_data": bikes.read_bytes()}])
    empty.append([clip | {"id": "noise", "blob_data": payload("noise")}])
    assert empty.check().ok
    (problem,) = empty.check(decode=True).problems
    assert problem.startswith("MediaNodes 'noise': the payload does not decode")
