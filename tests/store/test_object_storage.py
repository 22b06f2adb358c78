import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import VersionRetiredError, backup, commit
from support import writers
from support.indexed import assert_true
from support.rows import DIM, assert_holds, asset, payload
from support.s3 import BUCKET, SECRET, reopen

NOW = timedelta(0)


def stored_payloads(s3, graph):
    client = s3.client()
    prefix = graph.uri.removeprefix(f"s3://{BUCKET}/") + "/MediaNodes.lance/data/"
    keys = [
        entry["Key"] for entry in client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["Contents"]
    ]
    return b"".join(client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys)


def test_index_files_and_numbers_stay_true_through_an_object_store(empty, s3, tmp_path):
    for name in "abc":
        empty.append(**asset(name, frames=300, size=1))
    query = "MATCH (n:Media {id: 'c-f7'}) RETURN id(n)"
    number = empty.query(query)
    empty.backup(s3.uri(tmp_path.name), storage_options=s3.storage_options)
    remote = MediaGraph.open(s3.uri(tmp_path.name), storage_options=s3.storage_options)
    remote.remove("a")
    remote.append(**asset("d"))
    remote.compact(NOW)
    remote.backup(tmp_path / "back")
    for graph in (reopen(remote, s3), MediaGraph.open(tmp_path / "back")):
        assert graph.query(query) == number
        assert_true(graph, "c")


def test_a_remote_graph_does_what_a_local_one_does(remote, s3):
    remote.append(**asset("a"))
    reader = reopen(remote, s3)
    with remote.transaction() as writes:
        writes.append(**asset("b"))
        writes.set_text({"a-f0": "hello"})
    assert reader.info()["tables"]["MediaNodes"] == 4
    assert reader.refresh()
    assert reader.info()["tables"]["MediaNodes"] == 8
    assert reopen(remote, s3, version=2).assets()["id"].to_pylist() == ["a"]

    remote.index()
    remote.remove("a")
    assert remote.compact(NOW).bytes_freed > 0
    assert_holds(reopen(remote, s3), "b")
    assert remote.nearest(asset("b")["media"]["embedding"][1], 1)["id"].to_pylist() == ["b-f1"]
    assert payload("a-f0") not in stored_payloads(s3, remote)
    with pytest.raises(VersionRetiredError):
        reopen(remote, s3, version=2)


def test_two_writers_create_one_graph_and_store_each_asset_once(s3):
    uri, options = s3.uri("contended"), s3.storage_options
    with ProcessPoolExecutor(2, writers.processes) as pool:
        results = pool.map(writers.append_all, [uri] * 2, ["xab", "xcd"], [options] * 2)
        stored = [name for names in results for name in names]
    assert sorted(stored) == list("abcdx")
    graph = MediaGraph.open(uri, storage_options=options)
    assert graph.version == 6
    assert_holds(graph, stored)


@pytest.mark.parametrize("moment", ["apply", "publish"])
def test_a_writer_overtaken_mid_commit_tries_again(remote, s3, monkeypatch, moment):
    """The rival undoes the slow writer's changes, and then compacts away all that it may."""
    step = getattr(commit.Draft, moment)

    def overtaken(draft, *arguments):
        if moment == "publish" or arguments[0] == "Entities":
            monkeypatch.setattr(commit.Draft, moment, step)
            rival = reopen(remote, s3)
            rival.append(**asset("b"))
            rival.compact(NOW)
        return step(draft, *arguments)

    monkeypatch.setattr(commit, "RIVAL_SECONDS", 0)
    monkeypatch.setattr(commit.Draft, moment, overtaken)
    remote.append(**asset("a"))
    assert_holds(reopen(remote, s3), "ab")


def test_a_killed_writers_rows_never_show(remote, s3, monkeypatch):
    assert writers.killed_at(12, writers.append, remote.uri, "dead", s3.storage_options)
    assert remote.table("MediaNodes").latest_version > remote.table("MediaNodes").version
    monkeypatch.setattr(commit, "RIVAL_SECONDS", 0.1)
    remote.append(**asset("a"))
    assert_holds(reopen(remote, s3), "a")


def test_a_commit_whose_answer_is_lost_is_not_made_twice(remote, proxy):
    rows = asset("a")
    edges = rows.pop("temporal_edges")
    remote.append(**rows)
    statuses = iter([500])
    proxy.spoil = lambda method, path: (
        method == "PUT" and "_graph.lance/_versions" in path and next(statuses, None)
    )
    graph = reopen(remote, proxy)
    assert graph.append(temporal_edges=edges) == 3
    assert list(statuses) == []
    assert_holds(graph, "a")


def test_opening_and_refreshing_take_a_few_requests(remote, proxy):
    remote.append(**asset("a"))
    graph = reopen(remote, proxy)
    assert len(proxy.requests) <= 3
    remote.append(**asset("b"))
    proxy.reset()
    assert graph.refresh()
    assert len(proxy.requests) <= 3


def test_a_query_fetches_only_the_payloads_it_returns_and_at_once(remote, proxy):
    size = 100_000
    remote.append(**asset("a", frames=60, size=size))
    graph = reopen(remote, proxy)
    query = "MATCH (n:Frame) WHERE n.id IN $ids RETURN n.id, n.blob_data ORDER BY n.start_time"
    graph.query(query, {"ids": ["a-f1"]})
    assert proxy.received < 3 * size

    ids = [f"a-f{n}" for n in range(5, 55, 10)]
    proxy.reset()
    proxy.delay = 0.3
    rows = graph.query(query, {"ids": ids})
    assert rows["n.blob_data"].to_pylist() == [payload(id_, size) for id_ in ids]
    assert proxy.received < 5.1 * size
    assert len(proxy.requests) <= 6
    assert proxy.most_in_flight > 1


def test_many_readers_share_a_graph(remote, s3):
    remote.append(**asset("a"))
    vector = np.asarray(asset("a")["media"]["embedding"][2], np.float32)
    best = "MATCH (n:Frame) RETURN n.blob_data ORDER BY visual_similarity(n, $q) DESC LIMIT 1"
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: reopen(remote, s3).query(best, {"q": vector}), range(3))
    assert [rows[0][0].as_py() for rows in results] == [payload("a-f2")] * 3


def test_the_command_line_takes_storage_options(remote, s3, mmkg):
    options = [f"--storage-option={key}={value}" for key, value in s3.storage_options.items()]
    options.remove("--storage-option=allow_http=true")
    assert mmkg("info", remote.uri, "--json", *options).json["version"] == 1
    missing = mmkg("info", "s3://no-such-bucket/graph", *options)
    assert (missing.code, missing.err.count("\n")) == (1, 1)
    assert "no-such-bucket" in missing.err
    assert SECRET not in missing.err


def test_a_missing_remote_graph_is_named(s3):
    with pytest.raises(StoreError, match="there is no graph at s3://graphs/nothing"):
        MediaGraph.open(s3.uri("nothing"), storage_options=s3.storage_options)


@pytest.mark.skipif(bool(shutil.which("weed")), reason="SeaweedFS verifies the signed headers")
def test_a_store_that_ignores_if_none_match_is_read_but_never_written(remote, proxy):
    remote.append(**asset("a"))
    proxy.ignores_conditions = True
    graph = reopen(remote, proxy)
    for write in (
        lambda: graph.append(**asset("b")),
        lambda: graph.remove("a"),
        lambda: graph.compact(NOW),
        lambda: MediaGraph.create(f"{graph.uri}-new", DIM, storage_options=graph.storage_options),
    ):
        with pytest.raises(StoreError, match="ignores If-None-Match"):
            write()
    assert not any("/data/" in r.path for r in proxy.requests if r.method != "GET")
    assert not graph.refresh()
    assert_holds(graph, "a")


def test_a_remote_graph_is_backed_up_beside_compact_and_repaired(remote, s3, tmp_path, monkeypatch):
    remote.append(**asset("a"))
    remote.append(**asset("b"))
    copy_file = backup._copy

    def copy_beside_compact(*arguments):
        monkeypatch.undo()
        reopen(remote, s3).compact(NOW)
        copy_file(*arguments)

    monkeypatch.setattr(backup, "_copy", copy_beside_compact)
    assert remote.backup(f"{remote.uri}-copy") == 4
    copy = MediaGraph.open(f"{remote.uri}-copy", storage_options=s3.storage_options)
    copy.backup(tmp_path / "local")
    assert_holds(MediaGraph.open(tmp_path / "local"), "ab")

    copy.append(**asset("c"))
    lost = copy.table("MediaNodes").get_fragments()[-1].data_files()[0].path
    s3.client().delete_object(
        Bucket=BUCKET, Key=f"{tmp_path.name}-copy/MediaNodes.lance/data/{lost}"
    )
    assert copy.check(repair=True).lost[0].rows == 4
    assert_holds(copy, "ab")
