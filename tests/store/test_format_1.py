"""Every release must open the graph in format_1.tar.gz, which is never written again.

Version 9 holds the made-up assets a, b and x, compacted and indexed, with a caption, its sentence
vector and an added column. Version 10 removes x.
"""

import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from lance_mmkg.graph import MediaGraph
from support import writers
from support.company import rows
from support.files import all_files, contents, data_files, flip
from support.indexed import assert_true, pinned_files
from support.rows import assert_holds, asset, column, payload


@pytest.fixture
def stored(tmp_path):
    subprocess.run(
        ["tar", "xzf", Path(__file__).with_name("format_1.tar.gz")], cwd=tmp_path, check=True
    )
    return MediaGraph.open(tmp_path / "graph")


def test_it_can_be_read(stored):
    assert (stored.embedding_model, stored.text_model) == ("made-up", "made-up-sentences")
    assert_holds(stored, "ab")
    assert_holds(MediaGraph.open(stored.uri, version=9), "abx")
    assert column(stored, "TextVectors", "text") == ["a caption"]
    vector = column(stored, "MediaNodes", "embedding")[1]
    assert stored.nearest(vector, 1)["id"].to_pylist() == ["a-f1"]
    found = stored.query(
        "MATCH (f:Frame {text: 'a caption'})-->(c:Clip)-->(p:Person) "
        "RETURN f.blob_data AS frame, p.name AS name"
    )
    assert found.to_pylist() == [{"frame": payload("a-f0"), "name": "Person a"}]


def test_it_can_be_written(stored):
    stored.append(**asset("c") | {"assets": [{"id": "c", "name": "c.mp4", "rating": 5}]})
    stored.compact(timedelta(0))
    assert_holds(stored, "abc")
    assert column(stored, "Assets", "rating") == [None, None, 5]


def test_its_first_write_indexes_its_rows_under_the_numbers_that_they_had(stored):
    query = "MATCH (n:Media) RETURN id(n), n.id"
    before = stored.query(query).to_pylist()
    stored.append(**asset("c", frames=300))
    assert stored.query(query).to_pylist()[: len(before)] == before
    assert pinned_files(stored, "tier-0-309-*")
    assert_true(stored)
    stored.restore(9)
    assert_true(stored, "x")


def test_reading_it_writes_nothing(stored, tmp_path):
    shutil.rmtree(Path(stored.uri, "_locks"), ignore_errors=True)
    before = {file: file.read_bytes() for file in all_files(stored)}
    graph = MediaGraph.open(stored.uri)
    assert graph.info()["format_version"] == 1
    assert_holds(graph, "ab")
    assert graph.query("MATCH (n:Media) RETURN count(n)")[0].to_pylist() == [8]
    assert {file: file.read_bytes() for file in all_files(stored)} == before
    graph.backup(tmp_path / "copy")
    assert contents(MediaGraph.open(tmp_path / "copy")) == contents(graph)


def test_its_first_write_upgrades_it_and_rewrites_no_payload(stored):
    before, files = contents(stored), data_files(stored, "MediaNodes")
    assert stored.append(**asset("c")) == 11
    assert stored.info()["format_version"] == 2
    assert data_files(stored, "MediaNodes")[:-1] == files
    assert_holds(stored, "abc")
    assert contents(MediaGraph.open(stored.uri, version=10)) == before
    assert_holds(MediaGraph.open(stored.uri, version=9), "abx")

    at = files[0].read_bytes().index(b"a-f1a-f2")
    flip(files[0], at)
    assert "has changed since it was written" in stored.check().problems[0]
    flip(files[0], at)
    stored.restore(9)
    assert stored.info()["format_version"] == 2
    assert_holds(stored, "abx")


def test_an_upgrade_killed_at_any_step_is_all_or_nothing(stored):
    before, formats = contents(stored)["MediaNodes"], set()
    for crashed in writers.crashed_copies(stored, writers.name_person):
        upgraded = crashed.info()["format_version"] == 2
        formats.add(upgraded)
        assert (crashed.version == 11) == upgraded == ("new" in column(crashed, "Entities", "id"))
        crashed.append(assets=[{"id": "c", "name": "c.mp4"}])
        assert (crashed.check().problems, contents(crashed)["MediaNodes"]) == ([], before)
        assert MediaGraph.open(crashed.uri, version=9).table("Assets").count_rows() == 3
    assert formats == {False, True}


def test_it_can_be_repaired_with_no_checksums(stored):
    data_files(stored, "Entities")[0].write_bytes(b"noise" * 100)
    report = stored.check(repair=True)
    assert report.ok
    assert [loss.table for loss in report.lost] == ["Entities", "SemanticEdges"]
    assert stored.payloads(["a-f0"]) == [payload("a-f0")]


def test_it_gains_the_later_columns_in_the_commit_that_upgrades_it(stored):
    query = "MATCH (a:Asset) RETURN a.id, a.recorded_at.year"
    assert rows(stored, query) == [("a", None), ("b", None)]
    assert stored.append(assets=[{"id": "c", "name": "c", "recorded_at": 0, "rating": 1}]) == 11
    assert rows(stored, query) == [("a", None), ("b", None), ("c", 1970)]
    assert stored.check().ok


@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: graph.add_types(["TOPIC"]),
        lambda graph: graph.update("Assets", [{"id": "a", "recorded_at": 0}]),
        lambda graph: graph.merge("a-p", "b-p"),
        lambda graph: graph.delete("a-f0"),
        lambda graph: graph.drop_columns("Assets", "rating"),
    ],
)
def test_any_edit_upgrades_it(stored, edit):
    files = [file for file in data_files(stored, "MediaNodes") if file.suffix == ".lance"]
    assert (edit(stored), stored.info()["format_version"]) == (11, 2)
    assert "recorded_at" in stored.assets().column_names
    assert set(files) <= set(data_files(stored, "MediaNodes"))
    assert stored.check().ok
    assert_true(stored)
