"""Five payloads of 50 kB, 500 kB and 5 MB, beside pylance's `take`."""

import os

import lance
import numpy as np
import ours
import psutil
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph
from timing import CALLS, Beside, measure

SIZES = [50_000, 500_000, 5_000_000]
ROWS = 200
IDS = [f"frame-{row:03}" for row in range(ROWS)]
LAST = np.random.default_rng(7).integers(5, ROWS, size=CALLS).tolist()


def store(size, tmp_path_factory):
    folder = tmp_path_factory.mktemp("payloads")
    payloads = pa.array((os.urandom(size) for _ in IDS), pa.large_binary())
    seconds = np.arange(ROWS, dtype=float)
    media = {"id": IDS, "type": ["IMAGE"] * ROWS, "start_time": seconds, "end_time": seconds}
    graph = MediaGraph.create(folder / "ours", 2)
    graph.append(media=pa.table({**media, "blob_data": payloads}))
    plain = lance.write_dataset(pa.table({"id": IDS, "blob_data": payloads}), folder / "plain")
    return size, graph.uri, plain


@pytest.fixture(scope="module", params=SIZES, ids=lambda size: f"{size // 1000} kB")
def stored(request, tmp_path_factory):
    return store(request.param, tmp_path_factory)


@pytest.fixture(scope="module")
def smallest(tmp_path_factory):
    return store(SIZES[0], tmp_path_factory)[1]


@pytest.mark.parametrize("reads", [False, True], ids=["result", "every byte read"])
@pytest.mark.parametrize("stack", ["lance-mmkg", "pylance take"])
def test_five_payloads(benchmark, stored, smallest, stack, reads):
    """Each ratio is to ours on the smallest payloads."""
    size, uri, plain = stored
    benchmark.group = f"Five payloads of {size // 1000} kB" + (", every byte read" if reads else "")
    benchmark.extra_info["stack"] = stack
    by_id = [(IDS[row],) for row in LAST]
    if stack == "lance-mmkg":
        call, questions = ours.Ours(uri).five_before_by_window, by_id
    else:
        call, questions = plain.take, [(list(range(row - 5, row)),) for row in LAST]
    answers = [IDS[row - 5 : row] for row in LAST]
    beside = Beside(ours.Ours(smallest).five_before_by_window, by_id)
    assert measure(benchmark, call, questions, answers, reads=reads, beside=beside) == 1


def test_payloads_take_no_memory(stored):
    size, uri, _ = stored
    stack, process = ours.Ours(uri), psutil.Process()
    stack.five_before_by_window(IDS[5])
    before = process.memory_info().rss
    held = [stack.five_before_by_window(IDS[row]) for row in LAST]
    assert all(result["m.blob_data"].nbytes >= 5 * size for result in held)
    assert process.memory_info().rss - before < len(held) * 20_000
