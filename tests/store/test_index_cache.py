"""Index files in object storage, and the local copies that readers map."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.index_cache import IndexCache
from support.files import flip
from support.indexed import assert_true
from support.rows import asset
from support.s3 import BUCKET, reopen

BEFORE = "MATCH (:Frame {id: 'a-f7'})<-[:NEXT_FRAME]-(m) RETURN m.id"


@pytest.fixture
def filled(remote):
    for name in ("a", "private"):
        remote.append(**asset(name, frames=300, size=1))
    return remote


def copies(cache):
    return sorted(path for path in cache.rglob("[!.]*") if path.is_file())


def fetched(proxy):
    return [r.path for r in proxy.requests if r.method == "GET" and "/_side/" in r.path]


def before(graph, server):
    return reopen(graph, server).query(BEFORE)[0].to_pylist()


def test_readers_fetch_only_the_files_they_need_and_only_once(filled, proxy, cache):
    assert (before(filled, proxy), fetched(proxy)) == (["a-f6"], [])
    shutil.rmtree(cache)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(before, [filled] * 3, [proxy] * 3)) == [["a-f6"]] * 3
    names = sorted(path.rpartition("/")[2] for path in fetched(proxy))
    assert names == sorted(copy.name for copy in copies(cache))
    assert {name.partition("-")[0] for name in names} == {"tier"}
    assert not any("MediaNodes.lance/data" in request.path for request in proxy.requests)
    assert [folder.stat().st_mode & 0o777 for folder in cache.iterdir()] == [0o700]
    assert_true(reopen(filled, proxy))


@pytest.mark.parametrize("damage", [lambda copy: copy.write_bytes(b""), lambda copy: flip(copy, 3)])
def test_a_damaged_copy_changes_no_answer_and_is_fetched_again(filled, s3, cache, damage):
    (copy,) = cache.glob("*/*/*-MediaNodes/tier-*")
    whole = copy.read_bytes()
    damage(copy)
    for _ in range(2):
        assert_true(reopen(filled, s3))
    assert copy.read_bytes() == whole


def test_a_file_that_is_damaged_or_lost_in_the_store_is_not_kept(filled, s3, cache):
    shutil.rmtree(cache)
    client, prefix = s3.client(), filled.uri.removeprefix(f"s3://{BUCKET}/")
    listed = client.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/")["Contents"]
    lost, *others = (entry["Key"] for entry in listed if "/_side/" in entry["Key"])
    client.delete_object(Bucket=BUCKET, Key=lost)
    for key in others:
        client.put_object(Bucket=BUCKET, Key=key, Body=b"not an index")
    assert (before(filled, s3), copies(cache)) == (["a-f6"], [])
    assert not filled.check().ok
    assert filled.check(repair=True).ok
    assert copies(cache)


def test_removed_rows_leave_every_cache(filled, s3, cache, tmp_path, monkeypatch):
    def holds_private(folder):
        return any(b"private-f7" in copy.read_bytes() for copy in copies(folder))

    with monkeypatch.context() as other_machine:
        other_machine.setenv("MMKG_INDEX_CACHE", str(tmp_path))
        assert before(filled, s3) == ["a-f6"]
    filled.remove("private")
    assert holds_private(cache)
    filled.compact(timedelta(0))
    assert (holds_private(cache), holds_private(tmp_path)) == (False, True)
    monkeypatch.setenv("MMKG_INDEX_CACHE", str(tmp_path))
    reopen(filled, s3)
    assert not holds_private(tmp_path)


def test_the_copies_opened_least_recently_make_room(remote, cache, monkeypatch):
    monkeypatch.setenv("MMKG_INDEX_CACHE_MIB", "1")
    kept, pinned = IndexCache(remote._location, remote.id), {}
    for path, size in [("a", 400_000), ("b", 400_000), ("too-large", 2_000_000)]:
        pinned[path] = kept.store("Assets", path, lambda file, n=size: file.write_bytes(bytes(n)))
    for age, copy in enumerate(copies(cache)):
        os.utime(copy, (age, age))
    assert kept.fetch("Assets", pinned, "a").read_bytes() == bytes(400_000)
    kept.store("Assets", "c", lambda file: file.write_bytes(bytes(400_000)))
    assert kept.fetch("Assets", pinned, "too-large") is None
    assert [copy.name for copy in copies(cache)] == ["a", "c"]


def test_a_cache_that_is_off_or_open_to_others_is_not_used(filled, s3, cache, monkeypatch):
    for copy in copies(cache):
        copy.unlink()
    with monkeypatch.context() as off:
        off.setenv("MMKG_INDEX_CACHE_MIB", "0")
        assert (before(filled, s3), copies(cache)) == (["a-f6"], [])
        off.setenv("MMKG_INDEX_CACHE_MIB", "1 GB")
        with pytest.raises(InvalidInputError, match="MMKG_INDEX_CACHE_MIB must be a whole number"):
            reopen(filled, s3)
    next(cache.iterdir()).chmod(0o755)
    assert (before(filled, s3), copies(cache)) == (["a-f6"], [])
