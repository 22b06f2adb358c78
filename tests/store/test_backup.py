from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError, StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import VersionRetiredError
from support.files import contents, data_files, files_holding, flip, manifest
from support.rows import assert_holds, asset, column, payload

NOW = timedelta(0)


def test_a_backup_is_one_version_as_a_graph_of_its_own(graph, tmp_path):
    graph.append(**asset("x"))
    graph.remove("x")
    graph.compact()
    graph.index()
    with graph.transaction() as writes:
        writes.set_text({"a-f0": "hello"})
    graph.remove("b")
    assert graph.backup(tmp_path / "new" / "copy") == graph.version
    copy = MediaGraph.open(tmp_path / "new" / "copy")
    assert (copy.version, contents(copy)) == (graph.version, contents(graph))
    assert not files_holding(copy, payload("x-f0"))
    assert copy.nearest(asset("a")["media"]["embedding"][1], 1)["id"].to_pylist() == ["a-f1"]
    copy.append(**asset("c"))
    copy.compact(NOW)
    assert_holds(copy, "ac")
    assert_holds(graph, "a")


def test_a_backup_is_whole_beside_a_writer_that_compacts(graph, tmp_path):
    def write():
        writer = MediaGraph.open(graph.uri)
        for name in "cdef":
            writer.append(**asset(name))
            writer.compact(NOW)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        for number in range(4):
            graph.backup(tmp_path / str(number))
        writing.result()
    assert graph.backup(tmp_path / "4") > graph.version
    for number in range(5):
        copy = MediaGraph.open(tmp_path / str(number))
        assert_holds(copy, "abcdef"[: copy.table("Assets").count_rows()])


def test_a_backup_overwrites_nothing(graph, tmp_path):
    graph.backup(tmp_path / "copy")
    with pytest.raises(StoreError, match="already a graph"):
        graph.backup(tmp_path / "copy")
    with pytest.raises(StoreError, match="inside its graph"):
        graph.backup(Path(graph.uri, "copy"))
    (tmp_path / "other" / "Assets.lance").mkdir(parents=True)
    (tmp_path / "other" / "Assets.lance" / "mine").touch()
    with pytest.raises(StoreError, match="already holds tables"):
        graph.backup(tmp_path / "other")


def test_a_damaged_graph_leaves_no_backup_that_opens_until_it_is_repaired(graph, tmp_path):
    flip(*files_holding(graph, payload("b-f1")), payload("b-f1"))
    with pytest.raises(StoreError, match=r"is unfinished.*'b-f1'"):
        graph.backup(tmp_path / "copy")
    with pytest.raises(StoreError, match="the copy is unfinished"):
        MediaGraph.open(tmp_path / "copy")
    graph.check(repair=True)
    graph.backup(tmp_path / "copy")
    assert contents(MediaGraph.open(tmp_path / "copy")) == contents(graph)


def test_restore_makes_an_earlier_version_the_latest(graph):
    before = contents(graph)
    graph.compact()
    graph.add_columns("Assets", pa.field("rating", pa.int32()))
    graph.remove("a")
    graph.append(**asset("c"))
    graph.index()
    assert_holds(graph, "bc")
    undone = graph.version
    assert graph.restore(3) == undone + 1
    assert (contents(graph), graph.info()["indexed"]) == (before, False)
    assert_holds(graph, "ab")
    assert_holds(MediaGraph.open(graph.uri, undone), "bc")
    with pytest.raises(InvalidInputError, match="is stored as 'a'"):
        graph.append(**asset("a"))
    graph.append(**asset("c"))
    graph.compact(NOW)
    assert_holds(graph, "abc")


def test_a_restore_can_be_undone(graph):
    graph.index()
    indexed = graph.version
    graph.restore(1)
    assert column(graph, "Assets", "id") == []
    graph.restore(indexed)
    graph.compact(NOW)
    assert_holds(graph, "ab")
    assert graph.info()["indexed"]


def test_restore_goes_back_past_a_lost_manifest(graph):
    manifest(graph, "MediaNodes").unlink()
    reopened = MediaGraph.open(graph.uri)
    reopened.restore(2)
    assert_holds(reopened, "a")


def test_restore_refuses_a_version_that_is_not_all_there(graph):
    (file, _) = data_files(graph, "MediaNodes")
    graph.remove("a")
    file.unlink()
    with pytest.raises(StoreError, match=r"version 3 cannot be restored: .* is missing"):
        graph.restore(3)
    with pytest.raises(NotFoundError, match="no version 9"):
        graph.restore(9)
    with pytest.raises(InvalidInputError, match="whole number"):
        graph.restore("2")
    assert graph.restore(4) == 4
    graph.compact(NOW)
    with pytest.raises(VersionRetiredError):
        graph.restore(2)


def test_the_commands(graph, mmkg, tmp_path):
    assert mmkg("backup", graph.uri, tmp_path / "copy", "--json").json["version"] == 3
    assert mmkg("restore", graph.uri, 2).out == "version 4: restored version 2\n"
    assert_holds(MediaGraph.open(graph.uri), "a")
    assert_holds(MediaGraph.open(tmp_path / "copy"), "ab")


def test_side_files_are_checked_copied_and_kept_as_long_as_their_version(graph, tmp_path):
    def pin(path):
        def edit(draft):
            draft.base.location.write("Assets", path, path.encode())
            draft.pin_side_files("Assets", [path])

        graph._commit(edit)
        return Path(graph.uri, "Assets.lance", path)

    old, new = pin("_side/old"), pin("_side/new")
    graph.compact()
    assert old.exists()
    graph.compact(NOW)
    assert (old.exists(), new.exists()) == (False, True)
    graph.backup(tmp_path / "copy")
    assert (tmp_path / "copy/Assets.lance/_side/new").exists()
    flip(new, 0)
    assert graph.check().problems == ["Assets: _side/new has changed since it was written"]
    assert graph.check(repair=True).ok
