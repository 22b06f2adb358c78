"""Times each shape of similarity query beside its peers, and checks the rows against numpy's."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import peers
from library import Library
from made_up_library import picture_like, text_like
from peers import K, top

QUERIES_AT_ONCE = 32
# One side's idle threads would slow the other.
PAUSE_SECONDS = 0.15
TURN_SECONDS = 0.1

Parameters = dict[str, Any]
Answer = Callable[[Parameters], Any]

SCORE = "visual_similarity(f, $q)"
TOP = f"RETURN f.id ORDER BY {SCORE} DESC LIMIT {K}"


@dataclass(frozen=True)
class Job:
    name: str
    cypher: str
    draw: Callable[[], Parameters]
    exact: Answer
    """By numpy."""
    others: Mapping[str, Answer] = field(default_factory=dict)
    share_read: float | None = 1.0
    """The share of the codes that it must read, if that is known."""


def jobs(library: Library) -> Iterator[Job]:
    matrix, random = library.matrix, np.random.default_rng(0)
    shown = np.flatnonzero(library.objects == 0)

    def text() -> np.ndarray:
        return library.query(text_like, random)

    def by_q(search: peers.Search) -> Answer:
        return lambda parameters: search(parameters["q"], K)

    def least_alike(_: Parameters) -> np.ndarray:
        cosines = np.einsum("ij,ij->i", matrix[:-1], matrix[1:])
        return top(np.where(library.is_neighbour, -cosines, -2))

    with_numpy = by_q(peers.with_numpy(matrix))
    indexes = {
        "faiss Panorama": by_q(peers.with_panorama(matrix)),
        "faiss SQ8, re-checked": by_q(peers.with_faiss_codes(matrix)),
        "turbovec, re-checked": by_q(peers.with_turbovec(matrix)),
    }
    all_frames = f"MATCH (f:Frame) {TOP}"
    yield Job("Top 10, by a text", all_frames, lambda: {"q": text()}, with_numpy, indexes)
    yield Job(
        "Top 10, by a picture",
        all_frames,
        lambda: {"q": library.query(picture_like, random)},
        with_numpy,
        indexes,
        share_read=None,
    )
    yield Job(
        "Among the frames that show an object",
        f"MATCH (f:Frame)-[:CONTAINS]->(:Object {{name: 'object-0'}}) {TOP}",
        lambda: {"q": text()},
        lambda it: shown[top((matrix @ it["q"])[shown])],
        share_read=len(shown) / len(matrix),
    )
    yield Job(
        "The best videos",
        f"""MATCH (f:Frame) RETURN f.asset_id, max({SCORE}) AS best ORDER BY best DESC LIMIT {K}""",
        lambda: {"q": text()},
        lambda it: top(np.maximum.reduceat(matrix @ it["q"], library.starts)),
    )
    yield Job(
        "This but not that",
        f"MATCH (f:Frame) RETURN f.id ORDER BY {SCORE} - visual_similarity(f, $r) DESC LIMIT {K}",
        lambda: {"q": text(), "r": text()},
        lambda it: top(matrix @ it["q"] - matrix @ it["r"]),
        {"numpy, as one product": lambda it: top(matrix @ (it["q"] - it["r"]))},
    )
    many = {
        "in one UNWIND": f"""
            UNWIND $all AS q MATCH (f:Frame) WITH q, f ORDER BY visual_similarity(f, q) DESC
            WITH q, collect(f.id)[..{K}] AS best UNWIND best AS id RETURN id""",
        "each in a subquery": f"""
            UNWIND $all AS q UNWIND COLLECT {{
                MATCH (f:Frame) RETURN f.id ORDER BY visual_similarity(f, q) DESC LIMIT {K}
            }} AS id RETURN id""",
    }
    for name, cypher in many.items():
        yield Job(
            f"{QUERIES_AT_ONCE} texts, {name}",
            cypher,
            lambda: {"all": np.stack([text() for _ in range(QUERIES_AT_ONCE)])},
            lambda it: top(it["all"] @ matrix.T).ravel(),
            {"numpy, the product alone": lambda it: (it["all"] @ matrix.T)[:0, 0]},
        )
    yield Job(
        "The least alike neighbours",
        f"""MATCH (f:Frame)-[:NEXT_FRAME]->(g:Frame)
            RETURN f.id ORDER BY visual_similarity(f, g) LIMIT {K}""",
        dict,
        least_alike,
    )


def take_turn(answer: Answer, draw: Callable[[], Parameters]) -> list[float]:
    questions, seconds = [draw() for _ in range(40)], []
    time.sleep(PAUSE_SECONDS)
    answer(questions.pop())
    while questions and sum(seconds) < TURN_SECONDS:
        question, started = questions.pop(), time.perf_counter()
        answer(question)
        seconds.append(time.perf_counter() - started)
    return seconds


def share_found(library: Library, job: Job, answer: Answer, questions: list[Parameters]) -> float:
    """The share of numpy's rows that a side gives, where a frame stands for any with its vector."""

    def vectors(rows: Any) -> set[bytes]:
        return {library.matrix[row].tobytes() for row in rows}

    pairs = [(vectors(answer(it)), vectors(job.exact(it))) for it in questions]
    return fmean(len(found & due) / len(due) for found, due in pairs)


def bandwidth(matrix: np.ndarray) -> float:
    """The bytes a second at which every core reads a matrix that no cache holds."""
    turns = (take_turn(lambda it: matrix @ it["q"], lambda: {"q": matrix[0]}) for _ in range(10))
    return matrix.nbytes / median(seconds for turn in turns for seconds in turn)


def report(library: Library, turns: int, wanted: str) -> None:
    rows, width = library.matrix.shape
    speed = bandwidth(library.matrix)
    print(f"\n{rows:,} vectors of {width} numbers; memory is read at {speed / 1e9:.0f} GB/s\n")
    print("| Query | Ours, ms | First call | Of bandwidth | Peer | ms | Faster by | Rows found |")
    print("|---" * 8 + "|")
    for job in (job for job in jobs(library) if wanted in job.name):

        def ours(parameters: Parameters, cypher: str = job.cypher) -> Any:
            return library.graph.query(cypher, parameters)[0]

        def our_rows(parameters: Parameters) -> np.ndarray:
            return ours(parameters).cast("int64").to_numpy()

        questions, started = [job.draw() for _ in range(5)], time.perf_counter()
        ours(questions[0])
        first = time.perf_counter() - started
        if share_found(library, job, our_rows, questions) < 1:
            raise SystemExit(f"{job.name}: our rows are not numpy's")
        sides = {"ours": ours, "numpy": job.exact, **job.others}
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for name, answer in [*sides.items()] * turns:
            seconds[name] += take_turn(answer, job.draw)
        own = median(seconds.pop("ours"))
        read = f"{job.share_read * rows * width / own / speed:.0%}" if job.share_read else ""
        lead = f"{job.name} | {1e3 * own:.2f} | {1e3 * first:.0f} | {read}"
        for name, times in seconds.items():
            found = share_found(library, job, sides[name], questions)
            cells = f"{name} | {1e3 * median(times):.2f} | {median(times) / own:.2f}x | {found:.2f}"
            print(f"| {lead} | {cells} |", flush=True)
            lead = "| | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200_000, help="how many to make up")
    parser.add_argument("--vectors", type=Path, help="real ones: a folder with an .npy for a video")
    parser.add_argument("--graph", type=Path, help="keep the graph here, and use it again")
    parser.add_argument("--only", default="", help="the queries whose names hold this")
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.graph or Path(scratch, "graph")
        if options.vectors:
            library = Library.read(options.vectors, folder)
        else:
            library = Library.made_up(options.frames, folder)
        report(library, options.turns, options.only)


if __name__ == "__main__":
    main()
