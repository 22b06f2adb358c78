"""Warm lookups, hops and windows on a small graph and a very large one, taking turns.

    python benchmarks/flat_lookups.py [--frames 10000000]

Vectors have two dimensions and payloads are the frames' ids, so that the large graph fits. Each
call asks about another frame, and every answer is checked.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance_mmkg import MediaGraph

SMALL, VIDEO_FRAMES, COMMIT_FRAMES = 20_000, 500, 2_500_000
WARM_UP_TURNS, TURNS, CALLS_A_TURN = 20, 40, 100

# Each job's query, and how many frames before the named one its answers lie.
JOBS = {
    "Lookup by id": ("MATCH (m:Frame {id: $id}) RETURN m.id", [0]),
    "Five hops": (
        "MATCH (:Frame {id: $id})<-[:NEXT_FRAME*1..5]-(m:Frame) RETURN m.id, m.blob_data",
        [1, 2, 3, 4, 5],
    ),
    "Window": (
        "MATCH (n:Frame {id: $id}) UNWIND temporal_window(n, before=5) AS m "
        "RETURN m.id, m.blob_data",
        [1, 2, 3, 4, 5],
    ),
}


def frame_ids(numbers: np.ndarray) -> pa.Array:
    """Scattered, as real ids are."""
    return pa.array(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).cast(pa.string())


def build(folder: Path, frames: int) -> MediaGraph:
    graph = MediaGraph.create(folder, embedding_dim=2)
    for start in range(0, frames, COMMIT_FRAMES):
        numbers = np.arange(start, min(start + COMMIT_FRAMES, frames))
        ids, seconds = frame_ids(numbers), (numbers % VIDEO_FRAMES).astype(float)
        videos = pa.array(numbers // VIDEO_FRAMES).cast(pa.string())
        later = np.flatnonzero(seconds)
        graph.append(
            {
                "id": ids,
                "type": pa.repeat("IMAGE", len(ids)),
                "blob_data": ids.cast(pa.large_binary()),
                "embedding": np.ones((len(ids), 2), np.float32),
                "start_time": seconds,
                "end_time": seconds,
                "asset_id": videos,
            },
            {
                "source_id": ids.take(later - 1),
                "target_id": ids.take(later),
                "type": pa.repeat("NEXT_FRAME", len(later)),
            },
            assets={"id": pc.unique(videos), "name": pc.unique(videos)},
        )
    return MediaGraph.open(folder)


def take_turn(graph: MediaGraph, job: str, numbers: np.ndarray) -> list[float]:
    (cypher, before), seconds, answers = JOBS[job], [], []
    for id_ in frame_ids(numbers).to_pylist():
        started = time.perf_counter()
        answers.append(graph.query(cypher, {"id": id_}))
        seconds.append(time.perf_counter() - started)
    for number, rows in zip(numbers, answers, strict=True):
        if sorted(rows[0].to_pylist()) != sorted(frame_ids(number - np.array(before)).to_pylist()):
            raise SystemExit(f"{job}: wrong rows for frame {number}")
    return seconds


def report(graphs: dict[int, MediaGraph]) -> None:
    random = np.random.default_rng(0)
    print("| Median, ms | " + " | ".join(f"{size:,} frames" for size in graphs) + " | Ratio |")
    print("|---|---|---|---|")
    for job in JOBS:
        seconds: dict[int, list[float]] = {size: [] for size in graphs}
        for turn in range(WARM_UP_TURNS + TURNS):
            for size, graph in graphs.items():
                videos = random.integers(size // VIDEO_FRAMES, size=CALLS_A_TURN)
                numbers = VIDEO_FRAMES * videos + random.integers(5, VIDEO_FRAMES, CALLS_A_TURN)
                taken = take_turn(graph, job, numbers)
                seconds[size] += taken if turn >= WARM_UP_TURNS else []
        small, large = (1000 * median(taken) for taken in seconds.values())
        print(f"| {job} | {small:.3f} | {large:.3f} | {large / small:.1f}x |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000_000, help=f"more than {SMALL}")
    sizes = SMALL, parser.parse_args().frames
    with TemporaryDirectory() as scratch:
        report({size: build(Path(scratch, str(size)), size) for size in sizes})
