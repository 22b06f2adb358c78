"""Times queries that read much of a graph, beside peers, and checks that the rows are the same."""

import argparse
import tempfile
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import media
import pyarrow as pa
import social
import subgraphs
import times
from suite import Question, Suite


def comparable(table: pa.Table) -> list[tuple[object, ...]]:
    def plain(value: object) -> object:
        return round(float(value), 6) if isinstance(value, float | Decimal) else value

    return sorted(zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True))


def right_peers(
    suite: Suite, question: Question, rows: pa.Table
) -> tuple[list[str], dict[str, str]]:
    """The peers that give our rows, and what each of the others does."""
    faults = {}
    for name, peer in suite.peers.items():
        if (answer := peer.answer(question)) is None:
            faults[name] = "refused"
        elif comparable(answer) != comparable(rows):
            faults[name] = "other rows"
    if len(faults) == len(suite.peers):
        raise SystemExit(f"{question.name}: no peer gives our rows: {faults}")
    return [name for name in suite.peers if name not in faults], faults


def report(suite: Suite, turns: int) -> None:
    """Each ratio is to the fastest peer that gives the right rows."""
    peers = "".join(f"{name}, ms | " for name in suite.peers)
    print(f"| Question | Ours, ms | {peers}Faster by | Our first call, ms |")
    print("|---" * (4 + len(suite.peers)) + "|")
    ratios = []
    for question in suite.questions:
        started = time.perf_counter()
        rows = suite.ours.answer(question)
        first = time.perf_counter() - started
        right, cells = right_peers(suite, question, rows)
        own: list[float] = []
        others: dict[str, list[float]] = {name: [] for name in right}
        for _ in range(turns):
            own += suite.ours.turn(question)
            for name in right:
                others[name] += suite.peers[name].turn(question)
        ratios.append(min(map(median, others.values())) / median(own))
        cells |= {name: f"{1000 * median(seconds):.1f}" for name, seconds in others.items()}
        times = " | ".join([f"{1000 * median(own):.2f}", *(cells[name] for name in suite.peers)])
        print(f"| {question.name} | {times} | {ratios[-1]:.1f}x | {1000 * first:.0f} |", flush=True)
    print(f"| Geometric mean | | {'| ' * len(suite.peers)}{geometric_mean(ratios):.1f}x | |\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite",
        action="append",
        choices=("social", "subgraphs", "media", "times", "recording"),
        help="all, by default",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual size")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument(
        "--lance-graph",
        metavar="PYTHON",
        help="the command of a Python that has lance-graph, a second peer on the social graph",
    )
    arguments = parser.parse_args()
    suites: dict[str, Callable[[Path, float], Suite]] = {
        "social": partial(social.build, lance_graph=arguments.lance_graph),
        "subgraphs": subgraphs.build,
        "media": media.build,
        "times": times.build,
        "recording": times.build_one_recording,
    }
    for name in arguments.suite or suites:
        with tempfile.TemporaryDirectory() as folder:
            report(suites[name](Path(folder), arguments.scale), arguments.turns)


if __name__ == "__main__":
    main()
