import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta
from itertools import count
from pathlib import Path

import lance
import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store.commit import Draft
from support import writers
from support.rows import DIM, assert_holds, asset, column
from support.writers import crashed_copies


def assert_tidy(graph):
    """Compacting leaves no stray file, and heads that plain Lance reads as the graph does."""
    graph.compact(timedelta(0))
    for folder in Path(graph.uri).glob("[A-Z]*.lance"):
        table = graph.table(folder.stem)
        assert lance.dataset(folder).version == table.version
        listed = {file.path for part in table.get_fragments() for file in part.data_files()}
        assert {path.name for path in folder.glob("data/*")} == listed


def test_an_append_killed_at_any_step_is_all_or_nothing(graph):
    # An earlier death leaves heads to restore, which are steps too.
    assert writers.killed_at(12, writers.append, graph.uri, "dead")
    assert graph.table("MediaNodes").latest_version > graph.table("MediaNodes").version
    outcomes = set()
    for crashed in crashed_copies(graph, writers.append, "c"):
        outcomes.add(crashed.version)
        assert_holds(crashed, "abc" if crashed.version == 4 else "ab")
        writers.append_all(crashed.uri, "c")
        assert_tidy(crashed)
        assert_holds(crashed, "abc")
    assert outcomes == {3, 4}


def test_a_removal_killed_at_any_step_is_all_or_nothing(graph):
    graph.compact()
    for crashed in crashed_copies(graph, writers.remove, "a"):
        rest = "ab" if crashed.version == graph.version else "b"
        assert_holds(crashed, rest)
        crashed.append(**asset("c"))
        assert_holds(crashed, rest + "c")


def test_a_compaction_killed_at_any_step_loses_nothing(graph):
    for crashed in crashed_copies(graph, writers.compact):
        assert_holds(crashed, "ab")
        assert_holds(
            MediaGraph.open(crashed.uri, crashed.info()["oldest_version"]), oldest(crashed)
        )
        assert_tidy(crashed)
        assert_holds(crashed, "ab")


def test_a_repair_killed_at_any_step_can_be_run_again(graph):
    """As in a copy that took the media table's manifests two commits before the rest."""
    media = Path(graph.uri, "MediaNodes.lance")
    copied = {*media.glob("_versions/*")}
    for name in "cd":
        graph.append(asset(name)["media"], assets=asset(name)["assets"])
    for file in {*media.glob("_versions/*"), *media.glob("_spare/_versions/*")} - copied:
        file.unlink()
    for crashed in crashed_copies(graph, writers.repair):
        assert crashed.check(repair=True).ok
        assert_holds(crashed, "ab")


def oldest(graph):
    return "ab"[: graph.info()["oldest_version"] - 1]


def test_a_creation_killed_at_any_step_can_be_run_again(tmp_path):
    for step in count(1):
        killed = writers.killed_at(step, writers.create, tmp_path / str(step))
        graph = MediaGraph.create(tmp_path / str(step), DIM, exist_ok=True)
        graph.append(**asset("a"))
        assert_holds(graph, "a")
        if not killed:
            break
    assert step > 10


def test_rows_written_past_the_graph_never_show(graph):
    entities = lance.dataset(graph.table("Entities").uri)
    entities.insert(entities.to_table())
    graph.append(**asset("c"))
    assert column(graph, "Entities", "id") == ["a-p", "b-p", "c-p"]


def test_a_stale_hint_of_the_latest_version_hides_nothing(graph):
    """Lance writes its hint after the commit, so a kill can come between them."""
    graph.compact()
    Path(graph.uri, "_graph.lance/_versions/latest_version_hint.json").write_text('{"version":1}')
    graph.compact(timedelta(0))
    assert MediaGraph.open(graph.uri).append(**asset("c")) == 5


def test_plain_lance_cleanup_spares_every_version(graph):
    lance.dataset(f"{graph.uri}/MediaNodes.lance").cleanup_old_versions(
        timedelta(0), error_if_tagged_old_versions=False
    )
    assert_holds(MediaGraph.open(graph.uri, version=2), "a")


def test_a_failed_commit_is_taken_off_the_heads(graph, monkeypatch):
    def interrupt(draft):
        raise KeyboardInterrupt

    monkeypatch.setattr(Draft, "publish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        graph.append(**asset("c"))
    assert lance.dataset(f"{graph.uri}/MediaNodes.lance").count_rows() == 8


def test_a_refused_write_is_reported_and_can_be_run_again(graph):
    with ProcessPoolExecutor(1, writers.processes) as pool:
        outcome = pool.submit(writers.append_with_small_files, graph.uri, "c", 100_000)
    with pytest.raises(StoreError, match=r"cannot write to the graph .* File too large"):
        outcome.result()
    graph.append(**asset("c"))
    assert_holds(graph, "abc")


@pytest.mark.parametrize("scenario", ["each_step", "nearly_full"])
def test_a_full_disk_loses_nothing_and_compact_makes_room(tmp_path, scenario):
    """On a real, tiny file system, mounted in a namespace of the test's own."""
    mount = f'mount -t tmpfs -o size=4m tmpfs "{tmp_path}" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("cannot mount a file system here")
    command = [sys.executable, "-m", "support.full_disk", scenario, tmp_path]
    subprocess.run([*on_small_disk, *command], check=True, cwd=Path(__file__).parents[1])


def test_processes_share_one_graph_and_store_each_asset_once(tmp_path):
    work = ["abcdxy", "efghxy", "yxijkl"]
    with ProcessPoolExecutor(3, writers.processes) as pool:
        stored = [n for names in pool.map(writers.append_all, [tmp_path] * 3, work) for n in names]
    assert sorted(stored) == list("abcdefghijklxy")
    graph = MediaGraph.open(tmp_path)
    assert graph.version == 15
    assert_holds(graph, stored)


def test_threads_write_and_compact_through_one_handle(graph):
    jobs = [lambda name=name: graph.append(**asset(name)) for name in "cdefgh"]
    jobs.insert(2, lambda: graph.compact(timedelta(0)))
    jobs.insert(4, lambda: graph.remove("a"))
    jobs.insert(6, lambda: graph.compact(timedelta(0)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job(), jobs))
    assert not graph.refresh()
    assert_holds(graph, "bcdefgh")
