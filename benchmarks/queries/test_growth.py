"""The same queries as the graph grows, is split over many files, or outgrows its memory budget."""

import shutil
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(benchmark, built, threads):
    benchmark.group, benchmark.extra_info["stack"] = (
        "4,000 lookups with bytes",
        f"{threads} threads",
    )
    workload, uri = built("20,000 frames")
    stack, ids = ours.Ours(uri), [workload.id(frame) for frame in workload.targets(4000)]

    def look_up(share):
        return sum(stack.five_before(frame_id).num_rows for frame_id in ids[share::threads])

    with ThreadPoolExecutor(threads) as pool:
        rows = benchmark.pedantic(
            lambda: sum(pool.map(look_up, range(threads))), rounds=7, warmup_rounds=1
        )
    assert rows == 5 * len(ids)
