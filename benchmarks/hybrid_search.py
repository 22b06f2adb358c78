"""`graph.search` over many passages, beside LanceDB's hybrid search, warm and from a new process.

    python benchmarks/hybrid_search.py [--passages N] [--folder DIR]

Both embed each query with the real sentence model, and no query is repeated. The passages are made
up: each has the words of a real topic among words of a Zipf distribution, and a vector near that
topic's. LanceDB runs with its full-text index, and with and without an index of the vectors.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from lance_mmkg.models import SentenceModel

STACKS = ("lance-mmkg", "LanceDB, exact", "LanceDB, IVF_SQ")
TOP_K = 5
VOCABULARY = 30_000
COMMON = "the of and to a in that it is was we for on with as they at be this have".split()  # noqa: SIM905
SEGMENTS_PER_FILE = 500
TURN_QUERIES = 20
# One side's idle threads would slow the next.
PAUSE_SECONDS = 0.15


def read_topics() -> list[str]:
    with Path(__file__).with_name("search_queries.tsv").open(encoding="utf-8") as lines:
        queries = (case["query"] for case in csv.DictReader(lines, delimiter="\t"))
        return list(dict.fromkeys(query for query in queries if not query.endswith("?")))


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
    matrix = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": [f"s{n}" for n in range(count)], "text": texts, "vector": matrix})


def build(folder: Path, passages: pa.Table) -> None:
    import lancedb
    from lance_mmkg import MediaGraph

    file, place = np.divmod(np.arange(len(passages)), SEGMENTS_PER_FILE)
    start = time.perf_counter()
    MediaGraph.create(folder / "graph").append(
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
    ours = time.perf_counter()
    table = lancedb.connect(folder).create_table("passages", passages)
    table.create_index("text", config=lancedb.index.FTS())
    table.create_index("vector", config=lancedb.index.IvfSq("cosine"))
    print(f"stored and indexed in {ours - start:.1f} s; LanceDB {time.perf_counter() - ours:.1f} s")


def open_stack(folder: Path, stack: str) -> Callable[[str], list[str]]:
    """A function from a query to the texts that match it best."""
    if stack == STACKS[0]:
        from lance_mmkg import MediaGraph

        graph = MediaGraph.open(folder / "graph")
        return lambda query: [moment.content for moment in graph.search(query, TOP_K)]
    import lancedb

    table, model = lancedb.connect(folder).open_table("passages"), SentenceModel()

    def search(query: str) -> list[str]:
        hybrid = (
            table.search(query_type="hybrid").vector(model.embed_queries([query])[0]).text(query)
        )
        hybrid = hybrid.distance_type("cosine").select(["id", "text"]).limit(TOP_K)
        hybrid = hybrid.bypass_vector_index() if stack == STACKS[1] else hybrid
        return hybrid.to_arrow()["text"].to_pylist()

    return search


def timed(search: Callable[[str], list[str]], query: str) -> float:
    start = time.perf_counter()
    found = search(query)
    seconds = time.perf_counter() - start
    assert len(found) == TOP_K
    assert any(query in text for text in found), (query, found)
    return seconds


def first_answer(folder: Path, stack: str, query: str) -> None:
    """Print the seconds from opening to the answer. Libraries and the model are loaded before."""
    __import__("lance_mmkg.search" if stack == STACKS[0] else "lancedb")
    SentenceModel().embed_queries(["ready"])
    print(timed(lambda text: open_stack(folder, stack)(text), query))


def warm_seconds(folder: Path, queries: list[str]) -> dict[str, list[float]]:
    """The times of each stack's queries, in turns, of which the first is not counted."""
    searches = {stack: open_stack(folder, stack) for stack in STACKS}
    seconds: dict[str, list[float]] = {stack: [] for stack in STACKS}
    for first in range(0, len(queries), TURN_QUERIES):
        for stack, search in searches.items():
            time.sleep(PAUSE_SECONDS)
            seconds[stack] += [timed(search, query) for query in queries[first:][:TURN_QUERIES]]
    return {stack: times[TURN_QUERIES:] for stack, times in seconds.items()}


def measure(folder: Path, topics: list[str], processes: int) -> None:
    SentenceModel().embed_queries(["ready"])
    start = time.perf_counter()
    for topic in topics[:40]:
        SentenceModel().embed_queries([topic])
    print(
        f"each figure includes embedding the query, in {25 * (time.perf_counter() - start):.1f} ms"
    )
    warm = warm_seconds(folder, topics[processes:])
    print(f"{'median ms':16} {'warm':>8} {'first query':>12} {'whole process':>14}")
    for stack in STACKS:
        first, whole = [], []
        for query in topics[:processes]:
            start = time.perf_counter()
            child = [sys.executable, __file__, "--folder", str(folder), "--child", stack, query]
            first.append(float(subprocess.check_output(child)))
            whole.append(time.perf_counter() - start)
        figures = (1e3 * median(seconds) for seconds in (warm[stack], first, whole))
        print("{:16} {:8.1f} {:12.0f} {:14.0f}".format(stack, *figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--processes", type=int, default=5, help="new processes for each stack")
    parser.add_argument("--folder", type=Path, help="keeps the data, for another run")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("LANCE_LOG", "error")
    os.environ.setdefault("LANCEDB_LOG", "error")
    if options.child:
        return first_answer(options.folder, *options.child)
    topics = read_topics()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "graph").exists():
            build(folder, make_passages(options.passages, topics))
        return measure(folder, topics, options.processes)


if __name__ == "__main__":
    main()
