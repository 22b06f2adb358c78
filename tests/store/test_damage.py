import random
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import DamagedRecordError, DamageError
from lance_mmkg.store.schema import TABLES
from support.files import contents, data_files, files_holding, flip, manifest
from support.rows import assert_holds, asset, column, payload

NOW = timedelta(0)
DAMAGE = {
    "lost": Path.unlink,
    "short": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "flipped": lambda file: flip(file, -50),
}


def repaired(graph):
    """A new handle on the repaired graph, and the report."""
    graph = MediaGraph.open(graph.uri)
    assert not graph.check().ok
    report = graph.check(repair=True)
    assert (report.ok, report.problems, report.version) == (True, [], graph.version)
    assert report.repaired
    assert MediaGraph.open(graph.uri).check().problems == []
    return graph, report


def assert_carries_on(graph, names):
    graph.append(**asset("z"))
    graph.compact(NOW)
    assert_holds(MediaGraph.open(graph.uri), names + "z")


def losses(report):
    return [(loss.table, loss.rows, loss.columns, sorted(loss.ids)) for loss in report.lost]


def drop_spares(graph):
    for folder in Path(graph.uri).glob("*/_spare"):
        shutil.rmtree(folder)


@pytest.fixture
def edited(graph):
    """With a file of every kind: merged, appended, a column's, a deletion's and an index's."""
    graph.append(**asset("x"))
    graph.compact()
    graph.append(**asset("c"))
    with graph.transaction(text_model="made-up") as writes:
        writes.set_text({"a-f0": "hello"})
        writes.append(
            text_vectors={"node_id": ["a-f0"], "text": ["hello"], "vector": np.ones((1, 384))}
        )
    graph.index()
    graph.remove("x")
    return graph


def test_check_notices_a_changed_byte_of_any_file(edited):
    files = [manifest(edited, "_graph"), *Path(edited.uri).glob("*/_indices/*/*")]
    for name in TABLES:
        files += [manifest(edited, name), *data_files(edited, name)]
    assert {file.suffix for file in files} == {".manifest", ".lance", ".arrow", ".idx"}
    choose = random.Random(0)
    for file in files:
        at = choose.randrange(file.stat().st_size)
        flip(file, at)
        assert not MediaGraph.open(edited.uri).check().ok, (file, at)
        flip(file, at)
    assert MediaGraph.open(edited.uri).check().ok


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_what_has_a_second_source_is_repaired_with_no_loss(edited, damage):
    before = contents(edited)
    merged, _, deletions, _ = data_files(edited, "MediaNodes")
    index = next(Path(edited.uri).glob("*/_indices/*/*"))
    manifests = [manifest(edited, name) for name in ("_graph", "MediaNodes", "Entities")]
    for file in [merged, deletions, index, *manifests]:
        damage(file)
    graph, report = repaired(edited)
    assert (report.lost, contents(graph)) == ([], before)
    assert graph.nearest(asset("b")["media"]["embedding"][1], 1)["id"].to_pylist() == ["b-f1"]
    assert_carries_on(graph, "abc")


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_lost_file_costs_its_rows_and_their_edges(graph, damage):
    damage(data_files(graph, "MediaNodes")[0])
    if damage is not DAMAGE["flipped"]:
        with pytest.raises(StoreError, match="mmkg check --repair"):
            MediaGraph.open(graph.uri).remove("a")
    graph, report = repaired(graph)
    assert losses(report)[0] == ("MediaNodes", 4, [], ["a-clip", "a-f0", "a-f1", "a-f2"])
    assert [loss[:2] for loss in losses(report)[1:]] == [
        ("TemporalEdges", 5),
        ("SemanticEdges", 1),
        ("Assets", 1),
    ]
    assert report.lost[2].ids == ["a-clip -APPEARS_IN-> a-p"]
    assert "a.mp4" in report.lost[3].description
    graph.append(**asset("a") | {"entities": None})
    assert_carries_on(graph, "ab")


def test_a_changed_payload_costs_only_itself(graph):
    graph.compact(NOW)
    flip(*files_holding(graph, payload("b-f1")), payload("b-f1"))
    expected = contents(graph)
    expected["MediaNodes"][5] |= {"blob_data": None, "checksum": None}
    graph, report = repaired(graph)
    assert losses(report) == [("MediaNodes", 1, ["blob_data"], ["b-f1"])]
    assert (report.incomplete_assets, contents(graph)) == ({"b": "b.mp4"}, expected)


def test_a_changed_vector_costs_only_its_column_in_a_large_file(empty):
    empty.append(**asset("a", size=400_000))
    empty.append(**asset("b", size=400_000))
    vector = np.float32(asset("a")["media"]["embedding"][1]).tobytes()
    flip(*files_holding(empty, vector), vector)
    graph, report = repaired(empty)
    assert losses(report) == [("MediaNodes", 4, ["embedding"], ["a-clip", "a-f0", "a-f1", "a-f2"])]
    assert [v is None for v in column(graph, "MediaNodes", "embedding")] == [True] * 4 + [False] * 4
    assert_holds(graph, "ab", size=400_000)


def test_a_lost_text_file_costs_only_the_text(edited):
    data_files(edited, "MediaNodes")[1].unlink()
    graph, report = repaired(edited)
    assert [loss[:3] for loss in losses(report)] == [("MediaNodes", 8, ["text"])]
    assert_carries_on(graph, "abc")


def test_removed_rows_come_back_if_nothing_says_which_they_were(graph):
    graph.compact(NOW)
    graph.remove("a")
    graph.append(**asset("a") | {"entities": None})
    drop_spares(graph)
    data_files(graph, "MediaNodes")[1].unlink()
    graph, report = repaired(graph)
    assert "the list of 4 removed rows" in report.lost[0].description
    assert_carries_on(graph, "ab")


def test_a_lost_checksum_file_is_written_again(edited):
    shutil.rmtree(Path(edited.uri, "MediaNodes.lance/_checksums"))
    assert repaired(edited)[1].lost == []


@pytest.mark.parametrize("copied_first", ["MediaNodes.lance", "Assets.lance"])
def test_a_copy_made_during_commits_goes_back_to_its_last_whole_version(graph, copied_first):
    copy = Path(f"{graph.uri}-copy")
    shutil.copytree(Path(graph.uri, copied_first), copy / copied_first)
    graph.append(**asset("c"))
    graph.append(**asset("d"))
    for part in Path(graph.uri).iterdir():
        if part.name != copied_first:
            shutil.copytree(part, copy / part.name)
    with pytest.raises(DamageError, match="is missing; run mmkg check --repair"):
        MediaGraph.open(copy).append(**asset("e"))
    mended, report = repaired(MediaGraph.open(copy))
    assert "versions 4 to 5" in report.lost[0].description
    assert {"c-p", "d-p"} <= {id_ for loss in report.lost for id_ in loss.ids}
    assert_holds(mended, "ab")
    with pytest.raises(DamageError):
        MediaGraph.open(copy, version=4).table(copied_first.removesuffix(".lance"))
    assert_carries_on(mended, "ab")


def test_a_copy_that_missed_merged_files_keeps_the_rows_that_it_had_before(graph):
    """Its data files were copied first, and its manifests many commits later."""
    copied = set(Path(graph.uri).glob("*/data/*"))
    for name in "cdefghijklmnopqrst":
        graph.append(**asset(name))
    graph.remove("b")
    assert not copied & set(data_files(graph, "MediaNodes"))
    for file in set(Path(graph.uri).glob("*/data/*")) - copied:
        file.unlink()
    graph, report = repaired(graph)
    assert sum(loss.rows for loss in report.lost if loss.table == "MediaNodes") == 18 * 4
    assert_carries_on(graph, "a")


def test_a_manifest_lost_long_after_its_commit_costs_only_its_own_table(graph):
    graph.append(entities=[{"id": "late", "type": "PERSON", "name": "Late"}])
    graph.append(**asset("c") | {"entities": None, "semantic_edges": None})
    drop_spares(graph)
    manifest(graph, "Entities").unlink()
    graph, report = repaired(graph)
    assert [loss.table for loss in report.lost] == ["Entities"]
    assert column(graph, "Entities", "id") == ["a-p", "b-p"]
    assert column(graph, "Assets", "id") == ["a", "b", "c"]


def test_a_lost_table_is_made_again_empty(graph):
    shutil.rmtree(Path(graph.uri, "Entities.lance"))
    graph, report = repaired(graph)
    assert losses(report)[0] == ("Entities", None, [], ["a-p", "b-p"])
    graph.append(**asset("c"))
    graph.compact(NOW)
    assert graph.check().rows == dict(zip(TABLES, (12, 15, 1, 1, 3, 0), strict=True))


def test_a_damaged_record_with_no_spare_is_never_passed_over_in_silence(graph, mmkg):
    drop_spares(graph)
    flip(manifest(graph, "_graph"), -30)
    file = manifest(graph, "_graph")
    file.write_bytes(file.read_bytes().replace(b"graph_id", b"graph_ie"))
    with pytest.raises(DamagedRecordError, match=r"version 3 .* is damaged; run mmkg check"):
        MediaGraph.open(graph.uri)
    result = mmkg("check", graph.uri, "--repair")
    assert result.code == 0
    assert "lost what version 3 changed" in result.out
    assert_carries_on(MediaGraph.open(graph.uri), "a")


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_commit_is_not_lost_with_its_record(graph, damage):
    damage(manifest(graph, "_graph"))
    reopened = MediaGraph.open(graph.uri)
    assert reopened.version == 3
    assert_carries_on(reopened, "ab")


def test_damage_is_never_copied_into_a_file_with_a_sound_checksum(graph):
    vector = np.float32(asset("a")["media"]["embedding"][1]).tobytes()
    flip(*files_holding(graph, vector), vector)
    with pytest.raises(DamageError, match="has changed since it was written"):
        graph.compact(NOW)
    assert graph.info()["oldest_version"] == 1
    for name in "cdefghijklmn":
        graph.append(**asset(name))
    assert len(data_files(graph, "MediaNodes")) < 10
    assert len(graph.check().problems) == 1


def test_repairing_a_whole_graph_changes_nothing(graph):
    report = graph.check(repair=True)
    assert (report.ok, report.version, report.repaired, report.lost) == (True, 3, [], [])


@pytest.mark.parametrize("content", [b"", bytes(700), None], ids=["empty", "zeros", "short"])
def test_the_leftovers_of_a_power_cut_stop_nothing(graph, content):
    for name in ("_graph", *TABLES):
        newest = manifest(graph, name)
        version = graph.version if name == "_graph" else graph.table(name).version
        torn = newest.read_bytes()[:-30] if content is None else content
        manifest(graph, name, version + 1).write_bytes(torn)
        newest.with_name("latest_version_hint.json").write_bytes(torn)
        if name != "_graph":
            for tagged in (version, version + 1):
                (newest.parents[1] / f"_refs/tags/pinned-{tagged}.json").write_bytes(torn)
    copy = shutil.copytree(graph.uri, f"{graph.uri}-copy")
    reopened = MediaGraph.open(graph.uri)
    assert (reopened.version, reopened.info()["version"]) == (3, 3)
    assert_holds(reopened, "ab")
    assert_carries_on(reopened, "ab")
    MediaGraph.open(copy).compact()
    assert_holds(MediaGraph.open(copy), "ab")


def test_a_creation_cut_off_by_a_power_cut_can_be_run_again(empty):
    drop_spares(empty)
    for name in ("Assets", "_graph"):
        manifest(empty, name).write_bytes(b"")
    assert_carries_on(MediaGraph.create(empty.uri, empty.embedding_dim), "")


def test_the_files_that_macos_adds_stop_nothing(edited):
    for path in list(Path(edited.uri).rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X" + b"\xff" * 40)
        path.with_name(".DS_Store").write_bytes(b"\0\0\0\1Bud1\xff")
    graph = MediaGraph.open(edited.uri)
    assert_holds(graph, "abc")
    graph.backup(f"{graph.uri}-copy")
    assert_carries_on(graph, "abc")


def test_a_damaged_earlier_version_does_not_stop_compact(graph):
    earlier = MediaGraph.open(graph.uri, version=2)
    for name in ("MediaNodes", "_graph"):
        manifest(earlier, name).write_bytes(b"noise" * 20)
    graph.compact()
    assert_carries_on(graph, "ab")


def test_a_copy_with_no_records_is_named(graph):
    shutil.rmtree(Path(graph.uri, "_graph.lance"))
    with pytest.raises(StoreError, match="the copy is unfinished"):
        MediaGraph.open(graph.uri)


def test_the_command_says_what_was_lost(graph, mmkg):
    flip(*files_holding(graph, payload("b-f1")), payload("b-f1"))
    assert mmkg("check", graph.uri).code == 1
    result = mmkg("check", graph.uri, "--repair")
    assert result.code == 0
    assert "lost blob_data of 1 row" in result.out
    assert "\n  b-f1\nb.mp4 (b) is incomplete" in result.out
    assert mmkg("check", graph.uri, "--repair", "--json").json["lost"] == []


def test_a_file_that_is_out_of_reach_is_not_dropped_as_damaged(graph, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("permission denied")

    with monkeypatch.context() as patch:
        # As in format 1, where no checksum has been read by then.
        patch.setattr("lance_mmkg.store.inspection.stored_checksum", lambda *arguments: None)
        patch.setattr("lance_mmkg.store.inspection.read_rows", refuse)
        patch.setattr("lance_mmkg.store.checksums._File._read", refuse)
        with pytest.raises(StoreError, match="permission denied"):
            graph.check(repair=True)
    assert_holds(MediaGraph.open(graph.uri), "ab")
