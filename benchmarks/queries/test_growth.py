"""The same queries as the graph grows, is split over many files, or outgrows its memory budget."""

import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import ours
import pytest
from lance_mmkg import _native
from timing import CALLS, measure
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
def built(tmp_path_factory):
    """Holds one graph at a time on disk. The compacted one is the one before it."""
    folder, current = tmp_path_factory.mktemp("growth") / "graph", {}

    def build(name):
        frames, commit_each, compacted = GRAPHS[name]
        workload = Workload(frames, SMALL_PAYLOAD)
        if current.get("rows") != (frames, commit_each):
            shutil.rmtree(folder, ignore_errors=True)
            current.update(
                rows=(frames, commit_each), graph=ours.build(folder, workload, commit_each)
            )
        if compacted:
            current["graph"].compact()
        return workload, current["graph"].uri

    return build


@pytest.fixture(scope="module", params=GRAPHS)
def graph(request, built):
    return request.param, *built(request.param)


def run(benchmark, workload, uri, job):
    query, frames = ours.Ours(uri).graph.query, workload.targets(CALLS)
    if job == "Flashback":
        questions = [(JOBS[job], {"q": workload.near(frame)}) for frame in frames]
    else:
        questions = [(JOBS[job], {"id": workload.id(frame)}) for frame in frames]
    answers = [[workload.id(it)] if job == "Lookup" else workload.five_before(it) for it in frames]
    assert measure(benchmark, query, questions, answers) == 1
    benchmark.extra_info["resident"] = _native.resident_bytes()


@pytest.mark.parametrize("job", JOBS)
def test_growth(benchmark, graph, job):
    name, workload, uri = graph
    benchmark.group, benchmark.extra_info["stack"] = f"Growth: {job}", name
    run(benchmark, workload, uri, job)


@pytest.mark.parametrize("megabytes", [2048, 32, 8])
def test_budget(benchmark, built, megabytes):
    benchmark.group, benchmark.extra_info["stack"] = "Flashback within a budget", f"{megabytes} MiB"
    usual = _native.set_resident_budget(megabytes << 20)
    try:
        run(benchmark, *built("20,000 frames"), "Flashback")
    finally:
        _native.set_resident_budget(usual)
    assert benchmark.extra_info["resident"] <= megabytes << 20


@pytest.mark.parametrize("job", ["Lookup", "Five hops", "Window"])
def test_a_million_beside_20_000(benchmark, tmp_path, built, job):
    """Calls alternate, since a shared machine's speed drifts by more than the difference."""
    benchmark.group, benchmark.extra_info["stack"] = f"In turn: {job}", "1,000,000 frames"
    small = Workload(20_000, SMALL_PAYLOAD)
    graphs = [(small, ours.build(tmp_path / "small", small).uri), built("1,000,000 frames")]
    (small_query, small_ids), (query, ids) = [
        (ours.Ours(uri).graph.query, [workload.id(it) for it in workload.targets(CALLS)])
        for workload, uri in graphs
    ]
    small_times = []

    def questions():
        for small_id, frame_id in zip(small_ids, ids, strict=True):
            started = time.perf_counter()
            result = small_query(JOBS[job], {"id": small_id})
            small_times.append(time.perf_counter() - started)
            assert result.num_rows > 0
            yield JOBS[job], {"id": frame_id}

    measure(benchmark, query, questions())
    benchmark.extra_info["baseline"] = statistics.median(small_times)


CALLS_SHARED = 4000


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_two_beside_one(benchmark, built, kind):
    """Rounds alternate with one thread's. Processes show what the machine gives with no GIL."""
    benchmark.group = f"{CALLS_SHARED:,} calls of five hops, against one thread"
    benchmark.extra_info["stack"] = f"2 {kind}"
    workload, uri = built("20,000 frames")
    ids = [workload.id(frame) for frame in workload.targets(CALLS_SHARED)]
    pool = (
        ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(2, get_context("spawn"))
    )
    alone = []

    def one_thread():
        started = time.perf_counter()
        ours.count_five_before(uri, ids)
        alone.append(time.perf_counter() - started)

    def two():
        return sum(pool.map(ours.count_five_before, [uri] * 2, [ids[::2], ids[1::2]]))

    with pool:
        rows = benchmark.pedantic(two, setup=one_thread, rounds=25, warmup_rounds=3)
    benchmark.extra_info["baseline"] = statistics.median(alone)
    assert rows == 5 * CALLS_SHARED
