"""What opening, appending and refreshing cost as a graph grows, beside loading it anew.

    python benchmarks/store_growth.py [--frames 20000 200000 1000000]

Each append is a video of 500 frames. The query is the flashback, which needs the vectors, the
times and the payload locations of every frame.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lance_mmkg import MediaGraph
from made_up_library import FRAMES, build, frame_id, rows, vectors

FLASHBACK = """
MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $q) DESC LIMIT 1
UNWIND temporal_window(n, before=5) AS m RETURN m.id, m.blob_data ORDER BY m.start_time"""


def measure(folder: Path, frames: int) -> dict[str, float]:
    times = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        times[name].append(1000 * (time.perf_counter() - start))

    build(folder, frames).compact()
    for _ in range(3):
        with timed("open"):
            reader = MediaGraph.open(folder)
        query = {"q": vectors(0)[9]}
        with timed("first query, which loads"):
            reader.query(FLASHBACK, query)

    writer = MediaGraph.open(folder)
    first = frames // FRAMES
    for video in range(first, first + 8):
        new, query = rows(video), {"q": vectors(video)[9]}
        with timed("first append" if video == first else "later appends"):
            writer.append(**new)
        with timed("refresh and query after an append"):
            reader.refresh()
            found = reader.query(FLASHBACK, query)
        assert found["m.id"].to_pylist() == [frame_id(video, frame) for frame in range(4, 9)]
        with timed("refresh with nothing new"):
            reader.refresh()
    return {name: statistics.median(values) for name, values in times.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[20_000, 200_000])
    for size in parser.parse_args().frames:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{size:,} frames")
            for step, milliseconds in measure(Path(scratch), size).items():
                print(f"  {step:36} {milliseconds:9.2f} ms")
