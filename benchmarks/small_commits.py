"""Disk, commit time and first query as a graph takes one made-up photo a commit, with no compact.

    python benchmarks/small_commits.py 100 1000 10000

Times are processor seconds. A commit's is the mean since the size before, merges included.
"""

import argparse
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
from lance_mmkg import MediaGraph
from lance_mmkg.store import MEDIA

DIM = 768
FIRST_QUERY = """
import sys, time
import lance_mmkg.query, pandas
from lance_mmkg import MediaGraph
start = time.process_time()
assert MediaGraph.open(sys.argv[1]).query("MATCH (n:Frame {id: 'p0'}) RETURN n.blob_data")
print(time.process_time() - start)
"""


def add_photo(graph: MediaGraph, number: int, payload: bytes, vector: np.ndarray) -> None:
    node = {"id": f"p{number}", "type": "IMAGE", "start_time": 0.0, "end_time": 0.0}
    graph.append(
        [node | {"asset_id": f"a{number}", "blob_data": payload, "embedding": vector}],
        assets=[{"id": f"a{number}", "name": f"{number}.jpg", "content_hash": f"h{number}"}],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help="numbers of photos to report at")
    parser.add_argument("--bytes", type=int, default=100_000, help="a photo's mean size")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    print("| Photos | On disk | The latest version | Media fragments | A commit | First query |")
    with TemporaryDirectory() as folder:
        graph, done = MediaGraph.create(folder, DIM), 0
        for size in sorted(options.sizes):
            start = time.process_time()
            for number in range(done, size):
                payload = random.bytes(int(options.bytes * random.uniform(0.5, 1.5)))
                add_photo(graph, number, payload, random.normal(size=DIM))
            commit, done = (time.process_time() - start) / (size - done), size
            query = float(subprocess.check_output([sys.executable, "-c", FIRST_QUERY, folder]))
            facts, fragments = graph.info(), len(graph.table(MEDIA).get_fragments())
            print(
                f"| {size:,} | {facts['size_bytes'] / 1e6:,.0f} MB | "
                f"{facts['version_bytes'] / 1e6:,.0f} MB | {fragments} "
                f"| {commit * 1e3:.0f} ms | {query * 1e3:.0f} ms |",
                flush=True,
            )


if __name__ == "__main__":
    main()
