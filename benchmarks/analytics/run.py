"""Times queries that read much of a graph, beside a peer, and checks that the rows are the same."""

import argparse
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from statistics import geometric_mean, median

import media
import pyarrow as pa
import social
import subgraphs
from suite import Answer, Question, Suite

SUITES = {"social": social.build, "subgraphs": subgraphs.build, "media": media.build}
# One side's idle threads would slow the other.
PAUSE_SECONDS = 0.1
TURN_SECONDS = 0.15


def comparable(table: pa.Table) -> list[tuple[object, ...]]:
    def plain(value: object) -> object:
        return round(float(value), 6) if isinstance(value, float | Decimal) else value

    return sorted(zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True))


def take_turn(answer: Answer, question: Question) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    seconds: list[float] = []
    while sum(seconds) < TURN_SECONDS:
        started = time.perf_counter()
        answer(question)
        seconds.append(time.perf_counter() - started)
    return seconds


def report(suite: Suite, turns: int) -> None:
    print(f"| Question | Ours, ms | {suite.peer_name}, ms | Faster by | Our first call, ms |")
    print("|---|---|---|---|---|")
    ratios = []
    for question in suite.questions:
        started = time.perf_counter()
        rows = suite.ours(question)
        first = time.perf_counter() - started
        if comparable(rows) != comparable(suite.peer(question)):
            raise SystemExit(f"{question.name}: the two sides give different rows")
        own: list[float] = []
        peers: list[float] = []
        for _ in range(turns):
            own += take_turn(suite.ours, question)
            peers += take_turn(suite.peer, question)
        ratios.append(median(peers) / median(own))
        times = f"{1000 * median(own):.2f} | {1000 * median(peers):.1f}"
        print(f"| {question.name} | {times} | {ratios[-1]:.1f}x | {1000 * first:.0f} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f}x | |\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES, help="all, by default")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual size")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.suite or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            report(SUITES[name](Path(folder), arguments.scale), arguments.turns)


if __name__ == "__main__":
    main()
