"""How often search puts the right file first, on real media.

    python benchmarks/search_recall.py [--graph DIR] [--media DIR] [--misses]

The queries in search_queries.tsv are model-labelled. Each names the files that answer it (as
globs) and sometimes the seconds in which they do; an `absent` query has no answer in the library.
The figures in lance_mmkg.search.relevance were chosen on the `tuning` set. The `held-out` set was
written afterwards: do not tune on it.

search_languages.tsv, also model-labelled, has the same queries in twelve languages. The figures for
text were chosen on it. Its sentences are appended to a graph of their own.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.search import Moment
from lance_mmkg.search.relevance import LIKELY

HERE = Path(__file__).resolve().parent


def read_cases(name: str) -> list[dict[str, str]]:
    with (HERE / name).open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def in_right_file(moment: Moment, case: dict[str, str]) -> bool:
    return any(fnmatch(moment.video_name or "", glob) for glob in case["files"].split())


def judge(case: dict[str, str], moments: list[Moment]) -> dict[str, bool]:
    """Each measure that applies to a query, and whether the results meet it."""
    best = moments[0]
    if case["kind"] == "absent":
        return {"nothing passes as evidence": best.score < LIKELY}
    marks = {
        "right file first": in_right_file(best, case),
        "right file in the first 5": any(in_right_file(moment, case) for moment in moments),
        "passes as evidence": best.score >= LIKELY,
    }
    if case["start"]:
        start, end = float(case["start"]), float(case["end"])
        overlaps = best.timestamp_start < end and start < best.timestamp_end
        marks["right moment first"] = in_right_file(best, case) and overlaps
    return marks


def measure(graph: MediaGraph, show_misses: bool) -> None:
    tallies: dict[tuple[str, str, str], list[bool]] = defaultdict(list)
    for case in read_cases("search_queries.tsv"):
        moments = graph.search(case["query"])
        for name, met in judge(case, moments).items():
            tallies[case["set"], case["kind"], name].append(met)
            if show_misses and not met:
                best = moments[0]
                print(f"not {name!r}: {case['query']!r} gave {best.place} ({best.score:.2f})")
    for (query_set, kind, name), marks in tallies.items():
        print(f"{query_set:9} {kind:7} {name:27} {sum(marks):3} of {len(marks)}")


def measure_languages(media: MediaGraph, speech: MediaGraph) -> None:
    cases = read_cases("search_languages.tsv")
    segment = {"type": "AUDIO_SEGMENT", "start_time": 0.0, "end_time": 1.0}
    said = [case["answer"] for case in cases if case["kind"] in ("said", "filler")]
    speech.append([segment | {"id": text, "text": text} for text in said])
    # A sentence in any language answers a query, so translations share their place in the list.
    each = len(said) // len({case["language"] for case in cases})
    places = {text: place % each for place, text in enumerate(said)}
    tallies: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for case in cases:
        kind, answer = case["kind"], case["answer"]
        if kind == "filler":
            continue
        best = (speech if kind.endswith("said") else media).search(case["query"], 1)[0]
        if answer:
            right = places[best.content] == places[answer] if kind == "said" else False
            tallies[kind, "right first"].append(right or fnmatch(best.video_name or "", answer))
        tallies[kind, "passes as evidence"].append(best.score >= LIKELY)
    for (kind, name), marks in tallies.items():
        print(f"languages {kind:12} {name:22} {sum(marks):3} of {len(marks)}")


def ingested(folder: str | Path, media: Path) -> MediaGraph:
    """The graph in a folder, which gets the media if it is empty."""
    graph = MediaGraph.create(folder, exist_ok=True)
    if not graph.assets():
        for result in MediaIngestor(graph).ingest_all([media]):
            print(result.name, result.error or result.status, flush=True)
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graph", help="a graph of the media, made here if it is not there yet")
    parser.add_argument("--media", type=Path, default=HERE.parents[1] / "shared" / "media")
    parser.add_argument("--misses", action="store_true", help="list each query that fails")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        graph = ingested(options.graph or Path(scratch, "library"), options.media)
        measure(graph, options.misses)
        measure_languages(graph, MediaGraph.create(Path(scratch, "speech")))


if __name__ == "__main__":
    main()
