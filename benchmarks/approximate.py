"""`graph.nearest` beside LanceDB, each at a recall@10 of 0.95 or more.

    python benchmarks/approximate.py [--frames 1000000] [--peer-index IVF_SQ IVF_RQ]

LanceDB gets the fastest of a grid of settings that reaches the recall on these very queries.
Ours are those that `graph.index()` chose beforehand.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from timeit import timeit

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import HnswSq, IvfPq, IvfRq, IvfSq
from made_up_library import DIM, FRAMES, build, frame_id, vectors

COLUMNS = ["id", "type", "asset_id", "start_time", "end_time"]
QUERIES = 100
PEER_INDEXES = {"IVF_SQ": IvfSq, "IVF_RQ": IvfRq, "IVF_PQ": IvfPq, "IVF_HNSW_SQ": HnswSq}

Search = Callable[[np.ndarray], pa.Table]


def questions(videos: int) -> tuple[np.ndarray, list[set[str]]]:
    """Queries at a cosine of about 0.7 from a stored frame, and their exact top ten."""
    random = np.random.default_rng(3)
    stored = [random.choice(vectors(video)) for video in random.integers(videos, size=QUERIES)]
    queries = stored + random.standard_normal((QUERIES, DIM), np.float32) / DIM**0.5
    scores = np.concatenate([queries @ vectors(video).T for video in range(videos)], axis=1)
    best = (np.argpartition(row, -10)[-10:].tolist() for row in scores)
    return queries, [{frame_id(*divmod(row, FRAMES)) for row in rows} for rows in best]


def measure(search: Search, queries: np.ndarray, exact: list[set[str]]) -> tuple[float, ...]:
    """The median and p99 in milliseconds, and the recall, once the index is in memory."""
    found = [set(search(query)["id"].to_pylist()) for query in queries]
    times = []
    for query in queries:
        start = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - start))
    recall = np.mean([len(a & b) for a, b in zip(found, exact, strict=True)]) / 10
    return *np.percentile(times, [50, 99]), float(recall)


def in_turns(ours: Search, peer: Search, queries: np.ndarray) -> float:
    """The peer's median time over ours, with calls alternating, since a machine's speed drifts."""
    times = [
        [timeit(partial(search, query), number=1) for search in (ours, peer)]
        for query in [*queries] * 5
    ]
    our_median, peer_median = np.median(times, axis=0)
    return float(peer_median / our_median)


def ask_peer(table: lancedb.table.Table, probes: int, refine: int, query: np.ndarray) -> pa.Table:
    search = table.search(query, "embedding").distance_type("cosine").nprobes(probes).limit(10)
    search = search.refine_factor(refine) if refine else search
    return search.select([*COLUMNS, "_distance"]).to_arrow()


def report(name: str, result: tuple[float, ...]) -> None:
    print("{:44} median {:6.2f} ms  p99 {:6.2f} ms  recall@10 {:.3f}".format(name, *result))


def main(folder: Path, frames: int, peer_indexes: list[str]) -> None:
    graph = build(folder / "graph", frames)
    graph.compact()
    start = time.perf_counter()
    graph.index()
    print(f"{frames:,} frames; indexed and tuned in {time.perf_counter() - start:.0f} s")
    queries, exact = questions(frames // FRAMES)
    report("lance-mmkg", measure(graph.nearest, queries, exact))

    rows = graph.table("MediaNodes").scanner([*COLUMNS, "embedding"]).to_reader()
    table = lancedb.connect(folder / "peer").create_table("frames", rows)
    for index in peer_indexes:
        # Partitions as small as ours are quicker to search than its default ones.
        config = PEER_INDEXES[index](distance_type="cosine", num_partitions=frames // 1024)
        table.create_index("embedding", config=config)
        tried: dict[tuple[int, int], tuple[float, ...]] = {}
        for probes, refine in product((1, 2, 4, 8, 20, 50), (0, 2, 5, 10)):
            if not any(p <= probes and r <= refine for p, r in tried):
                result = measure(partial(ask_peer, table, probes, refine), queries, exact)
                if result[2] >= 0.95:
                    tried[probes, refine] = result
        if not tried:
            print(f"LanceDB {index} does not reach the recall")
            continue
        (probes, refine), best = min(tried.items(), key=lambda item: item[1])
        report(f"LanceDB {index}, {probes} probes, refine {refine}", best)
        ratio = in_turns(graph.nearest, partial(ask_peer, table, probes, refine), queries)
        print(f"  in turns, its median is {ratio:.2f}x ours")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument(
        "--peer-index", nargs="+", choices=PEER_INDEXES, default=["IVF_SQ", "IVF_RQ"]
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.frames, arguments.peer_index)
