"""The same queries as the graph grows, is split over many files, or outgrows its memory budget."""

import gc
import shutil
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from timeit import timeit

import ours
import pytest
from lance_mmkg import _native
from timing import CALLS, Beside, measure
from workload import Workload

SMALL_PAYLOAD = 100
JOBS = {
    "Lookup": "MATCH (m:Frame {id: $id}) RETURN m.id",
    "Five hops": ours.BY_EDGES,
    "Window": ours.BY_WINDOW,
    "Flashback": ours.FLASHBACK,
}
# Each graph's frames, whether each video is a commit of its own, and whether it is then compacted.
GRAPHS = {
    "20,000 frames": (20_000, False, False),
    "200,000 frames": (200_000, False, False),
    "1,000,000 frames": (1_000_000, False, False),
    "500 commits": (250_000, True, False),
    "500 commits, compacted": (250_000, True, True),
}


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    """One graph at a time, by how it was built. The compacted one is the one before it."""
    return tmp_path_factory.mktemp("growth") / "graph", {}


@pytest.fixture(scope="module", params=GRAPHS)
def graph(request, on_disk):
    (frames, commit_each, compacted), (folder, current) = GRAPHS[request.param], on_disk
    workload = Workload(frames, SMALL_PAYLOAD)
    if current.get("rows") != (frames, commit_each):
        shutil.rmtree(folder, ignore_errors=True)
        current.update(rows=(frames, commit_each), graph=ours.build(folder, workload, commit_each))
    if compacted:
        current["graph"].compact()
    return request.param, workload, current["graph"].uri


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    workload = Workload(20_000, SMALL_PAYLOAD)
    return workload, ours.build(tmp_path_factory.mktemp("small") / "graph", workload).uri


def asked(workload, uri, job):
    """A newly opened graph's `query`, and its questions."""
    query, frames = ours.Ours(uri).graph.query, workload.targets(CALLS)
    if job == "Flashback":
        return query, [(JOBS[job], {"q": workload.near(frame)}) for frame in frames]
    return query, [(JOBS[job], {"id": workload.id(frame)}) for frame in frames]


def run(benchmark, workload, uri, job, small=None):
    query, questions = asked(workload, uri, job)
    frames = workload.targets(CALLS)
    answers = [[workload.id(it)] if job == "Lookup" else workload.five_before(it) for it in frames]
    beside = small and Beside(*asked(*small, job))
    right = measure(benchmark, query, questions, answers, beside=beside)
    gc.collect()
    benchmark.extra_info["resident"] = _native.resident_bytes()
    assert right == 1


@pytest.mark.parametrize("job", JOBS)
def test_growth(benchmark, graph, small, job):
    """Each ratio is to a graph of 20,000 frames."""
    name, workload, uri = graph
    benchmark.group, benchmark.extra_info["stack"] = f"Growth: {job}", name
    run(benchmark, workload, uri, job, small)


@pytest.mark.parametrize("megabytes", [2048, 32, 8])
def test_budget(benchmark, small, megabytes):
    benchmark.group, benchmark.extra_info["stack"] = "Flashback within a budget", f"{megabytes} MiB"
    usual = _native.set_resident_budget(megabytes << 20)
    try:
        run(benchmark, *small, "Flashback")
    finally:
        _native.set_resident_budget(usual)
    assert benchmark.extra_info["resident"] <= megabytes << 20


CALLS_SHARED = 4000


@pytest.mark.parametrize("job", ["Lookup", "Five hops", "Window"])
def test_two_threads_beside_one(benchmark, small, job):
    """Each round also times two processes, which show what the machine gives with no GIL."""
    benchmark.group, benchmark.extra_info["stack"] = f"{CALLS_SHARED:,} calls: {job}", "2 threads"
    workload, uri = small
    ids = [workload.id(frame) for frame in workload.targets(CALLS_SHARED)]
    count_rows = partial(ours.count_rows, uri, JOBS[job])
    seconds = defaultdict(list)

    def in_two(pool):
        return sum(pool.map(count_rows, [ids[::2], ids[1::2]]))

    def the_others():
        seconds["2 processes"].append(timeit(partial(in_two, processes), gc.enable, number=1))
        seconds["baseline"].append(timeit(partial(count_rows, ids), gc.enable, number=1))

    with (
        ThreadPoolExecutor(2) as threads,
        ProcessPoolExecutor(2, get_context("spawn")) as processes,
    ):
        rows = benchmark.pedantic(
            partial(in_two, threads), setup=the_others, rounds=40, warmup_rounds=3
        )
    benchmark.extra_info["baseline"] = statistics.median(seconds["baseline"])
    benchmark.extra_info["others"] = {"2 processes": statistics.median(seconds["2 processes"])}
    assert rows == (1 if job == "Lookup" else 5) * CALLS_SHARED
