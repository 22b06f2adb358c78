"""`graph.search` over many passages, beside LanceDB's hybrid search, warm and from a new process.

    python benchmarks/hybrid_search.py [--passages N] [--meetings DIR] [--folder DIR]

Both embed each query with the same sentence model, and no query is repeated. LanceDB has its
full-text index. It runs with its own embedding function, with our faster encoder, and with no index
of the vectors.

With `--meetings`, the passages are what was said in QMSum's meetings, and the queries are its
topics and questions. Otherwise they are made up: each has the words of a real topic among words of
a Zipf distribution, and a vector near that topic's. The queries are then those topics, other
topics, and texts in other languages.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa
from lance_mmkg.models import SentenceModel

if TYPE_CHECKING:
    from lance_mmkg import MediaGraph

P = ParamSpec("P")
T = TypeVar("T")
Search = Callable[[str], list[str]]
"""From a query to the texts that match it best."""

OURS, STOCK, EXACT = "lance-mmkg", "LanceDB IVF_SQ", "LanceDB exact, with our encoder"
STACKS = (OURS, STOCK, "LanceDB IVF_SQ, with our encoder", EXACT)
ALL_WORDS = "all words"
COLUMNS = ("Warm", "Less the embedding", "After a commit", "First query", "Whole process")
TOP_K = 5
VOCABULARY = 30_000
COMMON = "the of and to a in that it is was we for on with as they at be this have".split()  # noqa: SIM905
SEGMENTS_PER_FILE = 500
TURN_QUERIES = 10
REAL_QUERIES = 200
NEW_PASSAGES = 20
# One side's idle threads would slow the next.
PAUSE_SECONDS = 0.15


def read_queries(name: str) -> list[str]:
    with Path(__file__).with_name(name).open(encoding="utf-8") as lines:
        queries = (case["query"] for case in csv.DictReader(lines, delimiter="\t"))
        return list(dict.fromkeys(query for query in queries if query and query[-1] != "?"))


def queries_by_kind() -> dict[str, list[str]]:
    """By how many of a query's words the best passages have."""
    topics = read_queries("search_queries.tsv")
    foreign = [it for it in read_queries("search_languages.tsv") if it not in topics]
    return {ALL_WORDS: topics[::2], "some words": topics[1::2], "no words": foreign[::2]}


def make_passages(count: int, topics: list[str]) -> pa.Table:
    rng = np.random.default_rng(0)
    words = np.array([*COMMON, *(f"w{n:x}" for n in range(VOCABULARY))])
    filler = words[(rng.zipf(1.15, (count, 20)) - 1) % len(words)].tolist()
    own, other = rng.integers(len(topics), size=(2, count))
    texts = [" ".join([*f[:9], topics[t], *f[9:]]) for f, t in zip(filler, own, strict=True)]
    centres = SentenceModel().embed(topics)
    vectors = rng.standard_normal((count, centres.shape[1]), np.float32) / 20
    vectors += rng.uniform(0.3, 1, (count, 1)).astype("f4") * centres[own] + 0.4 * centres[other]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return as_table(texts, vectors)


def read_meetings(folder: Path) -> tuple[list[str], dict[str, list[str]]]:
    """What was said, less the transcribers' marks, and the queries by kind."""
    meetings = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*/*.json"))]

    def every(part: str, field: str) -> list[str]:
        return [item[field] for meeting in meetings for item in meeting[part]]

    said = (re.sub(r"\{\w+\} ?", "", it).strip() for it in every("meeting_transcripts", "content"))
    asked = {
        "topics": every("topic_list", "topic"),
        "questions": every("specific_query_list", "query"),
    }
    draw = np.random.default_rng(0).permutation
    queries = {kind: draw(sorted({*asked[kind]} - {""}))[:REAL_QUERIES].tolist() for kind in asked}
    return list(filter(None, said)), queries


def as_table(texts: list[str], vectors: np.ndarray, first: int = 0) -> pa.Table:
    matrix = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    ids = [f"s{first + n}" for n in range(len(texts))]
    return pa.table({"id": ids, "text": texts, "vector": matrix})


def append(graph: "MediaGraph", passages: pa.Table, first: int = 0) -> None:
    file, place = np.divmod(first + np.arange(len(passages)), SEGMENTS_PER_FILE)
    graph.append(
        media={
            "id": passages["id"],
            "text": passages["text"],
            "type": ["AUDIO_SEGMENT"] * len(passages),
            "asset_id": file,
            "start_time": 8.0 * place,
            "end_time": 8.0 * place + 7,
        },
        text_vectors=passages.rename_columns({"id": "node_id"}),
        text_model=SentenceModel.name,
    )


def build(folder: Path, passages: pa.Table) -> None:
    import lancedb
    from lance_mmkg import MediaGraph

    start = time.perf_counter()
    append(MediaGraph.create(folder / "graph"), passages)
    ours = time.perf_counter()
    table = lancedb.connect(folder).create_table("passages", passages)
    table.create_index("text", config=lancedb.index.FTS())
    table.create_index("vector", config=lancedb.index.IvfSq("cosine"))
    print(f"stored and indexed in {ours - start:.1f} s; LanceDB {time.perf_counter() - ours:.1f} s")


class Stopwatch:
    """Adds up the time that the calls it wraps take."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def wrap(self, function: Callable[P, T]) -> Callable[P, T]:
        def timed_function(*args: P.args, **kwargs: P.kwargs) -> T:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - start
            return result

        return timed_function


EMBEDDING = Stopwatch()


@cache
def load_encoder(stack: str) -> Callable[[list[str]], Any]:
    """What embeds a stack's queries, ready to run."""
    encode: Callable[[list[str]], Any] = SentenceModel().embed_queries
    if stack == STOCK:
        from lancedb.embeddings import get_registry

        function = get_registry().get("sentence-transformers").create(name=SentenceModel.name)
        encode = EMBEDDING.wrap(function.compute_query_embeddings)
    encode(["ready"])
    return encode


def open_stack(folder: Path, stack: str) -> tuple[Search, Callable[[pa.Table, int], object]]:
    """Its search, and what adds passages after so many others."""
    if stack == OURS:
        from lance_mmkg import MediaGraph

        graph = MediaGraph.open(folder / "graph")
        return lambda query: [it.content for it in graph.search(query, TOP_K)], partial(
            append, graph
        )
    import lancedb

    table, encode = lancedb.connect(folder).open_table("passages"), load_encoder(stack)

    def search(query: str) -> list[str]:
        hybrid = table.search(query_type="hybrid").vector(encode([query])[0]).text(query)
        hybrid = hybrid.distance_type("cosine").select(["id", "text"]).limit(TOP_K)
        hybrid = hybrid.bypass_vector_index() if stack == EXACT else hybrid
        return hybrid.to_arrow()["text"].to_pylist()

    return search, lambda passages, _: table.add(passages)


def timed(search: Search, kind: str, query: str) -> tuple[float, float]:
    """The seconds that a search takes, and those that are not spent embedding the query."""
    start, EMBEDDING.seconds = time.perf_counter(), 0.0
    found = search(query)
    seconds = time.perf_counter() - start
    assert len(found) == TOP_K
    assert kind != ALL_WORDS or any(query in text for text in found), (query, found)
    return seconds, seconds - EMBEDDING.seconds


def first_answer(folder: Path, stack: str, kind: str, query: str) -> None:
    """Print the seconds from opening to the answer. Libraries and the model are loaded before."""
    __import__("lance_mmkg.search" if stack == OURS else "lancedb")
    load_encoder(stack)
    print(timed(lambda text: open_stack(folder, stack)[0](text), kind, query)[0])


def warm_seconds(folder: Path, kind: str, queries: list[str]) -> dict[str, np.ndarray]:
    """The medians of what `timed` gives. The stacks take turns, and the first is not counted."""
    searches = {stack: open_stack(folder, stack)[0] for stack in STACKS}
    seconds: dict[str, list[tuple[float, float]]] = {stack: [] for stack in STACKS}
    for first in range(0, len(queries), TURN_QUERIES):
        for stack, search in searches.items():
            time.sleep(PAUSE_SECONDS)
            seconds[stack] += [timed(search, kind, it) for it in queries[first:][:TURN_QUERIES]]
    return {stack: np.median(times[TURN_QUERIES:], axis=0) for stack, times in seconds.items()}


def seconds_after_commit(folder: Path, stack: str, kind: str, queries: list[str]) -> float:
    """The median of searches that each follow a few new passages, in a copy of the folder."""
    with tempfile.TemporaryDirectory() as copy:
        search, add = open_stack(Path(shutil.copytree(folder, copy, dirs_exist_ok=True)), stack)
        seconds = []
        for turn, query in enumerate(queries[:TURN_QUERIES]):
            texts, first = (
                [f"note {turn} of {n}" for n in range(NEW_PASSAGES)],
                10**9 + turn * NEW_PASSAGES,
            )
            add(as_table(texts, SentenceModel().embed(texts), first), first)
            time.sleep(PAUSE_SECONDS)
            seconds.append(timed(search, kind, query)[0])
    return float(np.median(seconds[2:]))


def check_exact(folder: Path, queries: list[str]) -> None:
    """Our best moment is the best passage when every one is scored in full."""
    from lance_mmkg import MediaGraph

    graph = MediaGraph.open(folder / "graph")
    best = "MATCH (n:Media) RETURN n.id ORDER BY text_evidence(n, $q) DESC, n LIMIT 1"
    for query in queries:
        due = graph.query(best, {"q": query}, disabled_rules=["similarity_scan"])[0][0].as_py()
        assert graph.search(query, TOP_K)[0].chunk_id == due, query


def cold_seconds(folder: Path, stack: str, kind: str, query: str) -> tuple[float, float]:
    """What `first_answer` prints in a new process, and the seconds that the whole process takes."""
    child = [sys.executable, __file__, "--folder", str(folder), "--child", stack, kind, query]
    start = time.perf_counter()
    return float(subprocess.check_output(child)), time.perf_counter() - start


def measure(folder: Path, kind: str, queries: list[str], processes: int) -> None:
    warm = warm_seconds(folder, kind, queries[processes:])
    turns = [
        [cold_seconds(folder, it, kind, query) for it in STACKS] for query in queries[:processes]
    ]
    cold = dict(zip(STACKS, np.median(turns, axis=0), strict=True))
    after = {stack: seconds_after_commit(folder, stack, kind, queries) for stack in STACKS}
    check_exact(folder, queries)
    print(f"\n| {kind}, ms | {' | '.join(COLUMNS)} |")
    print("|---" * 6 + "|")
    rows = {stack: [*warm[stack], after[stack], *cold[stack]] for stack in STACKS}
    for stack in STACKS:
        figures = zip(rows[stack], rows[OURS], strict=True)
        cells = (
            f"{1e3 * own:.1f}" + f" ({own / our:.2f}x)" * (stack != OURS) for own, our in figures
        )
        print(f"| {stack} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--meetings", type=Path, help="real ones: QMSum's folder data/ALL")
    parser.add_argument("--processes", type=int, default=5, help="new processes for each stack")
    parser.add_argument("--folder", type=Path, help="keeps the data, for another run")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("LANCE_LOG", "error")
    os.environ.setdefault("LANCEDB_LOG", "error")
    SentenceModel.embed_queries = EMBEDDING.wrap(SentenceModel.embed_queries)
    if options.child:
        return first_answer(options.folder, *options.child)
    said, queries = read_meetings(options.meetings) if options.meetings else ([], queries_by_kind())
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "graph").exists():
            if said:
                build(folder, as_table(said, SentenceModel().embed(said)))
            else:
                build(folder, make_passages(options.passages, queries[ALL_WORDS]))
        for kind, texts in queries.items():
            measure(folder, kind, texts, options.processes)
    return None


if __name__ == "__main__":
    main()
