"""From opening a graph to its first answer, in new processes, beside LanceDB.

Imports are not timed, and the files are in the page cache. Answers are checked, but for LanceDB's
approximate ones and those to a text, which is only faintly like its frame.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parent / "queries"))

import ours
import peer_lancedb
from workload import Workload

STACKS = {"lance-mmkg": ours.Ours, "LanceDB": peer_lancedb.LanceDb}
JOBS = ("five before, by id", "flashback, by a picture", "flashback, by a text")
PAYLOAD_BYTES = 100


def private_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1000


def first_answer(folder: Path, stack: str, job: str, frame: int) -> dict[str, float]:
    workload = Workload(frame + 1)
    vector = workload.far(frame) if job == JOBS[2] else workload.near(frame)
    start = time.perf_counter()
    opened = STACKS[stack](folder / stack)
    ids = []
    # The few partitions that LanceDB probes may hold no row at all.
    with suppress(IndexError):
        by_id = job == JOBS[0]
        rows = opened.five_before(workload.id(frame)) if by_id else opened.flashback(vector)
        ids = rows[0].to_pylist()
    milliseconds = (time.perf_counter() - start) * 1e3
    if job == JOBS[0] or (stack, job) == ("lance-mmkg", JOBS[1]):
        assert sorted(ids) == workload.five_before(frame)
    return {"milliseconds": milliseconds, "megabytes": private_megabytes()}


def measure(folder: Path, workload: Workload, runs: int, commit_each: bool) -> None:
    if not (folder / "lance-mmkg").exists():
        ours.build(folder / "lance-mmkg", workload, commit_each)
    if not (folder / "LanceDB").exists():
        peer_lancedb.build(folder / "LanceDB", workload)
    for job in JOBS:
        results: dict[str, list[dict[str, float]]] = {stack: [] for stack in STACKS}
        for frame in workload.targets(runs):
            for stack in STACKS:
                child = [sys.executable, __file__, "--folder", folder, "--child", stack, job, frame]
                results[stack].append(json.loads(subprocess.check_output([*map(str, child)])))
        cells = (
            f"{stack} {median(r['milliseconds'] for r in found):.1f} ms, "
            f"{max(r['megabytes'] for r in found):.0f} MB private"
            for stack, found in results.items()
        )
        print(f"{workload.frames:,} frames, {job}: {'; '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[200_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--commit-each", action="store_true", help="one commit for each video")
    parser.add_argument("--folder", type=Path, help="keep the data here, and use it again")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        stack, job, frame = options.child
        print(json.dumps(first_answer(options.folder, stack, job, int(frame))))
        return
    for frames in options.frames:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(options.folder or scratch, str(frames))
            measure(folder, Workload(frames, PAYLOAD_BYTES), options.runs, options.commit_each)


if __name__ == "__main__":
    main()
