"""Twenty everyday questions that the engine was not tuned for, through each of its three doors.

    python benchmarks/analytics/untuned.py [--frames 4000 400000]

Python and HTTP are warm, and the command is a new process each time. HTTP and the command give
JSON. All three must give the same number of rows.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from media import build_graph
from turns import take_turn

MMKG = [sys.executable, "-m", "lance_mmkg.cli"]
PERSON = "(p:Person {name: 'person 3'})"

QUESTIONS = {
    "Nothing, for the door's own cost": "RETURN 1",
    "A page deep in a listing": """MATCH (c:Clip) RETURN c.id, c.asset_id, c.start_time
        ORDER BY c.asset_id, c.start_time SKIP 400 LIMIT 50""",
    "Every sighting of an object": """MATCH (f:Frame)-[e:CONTAINS]->(:Object {name: 'object 2'})
        RETURN f.id, f.asset_id, f.start_time, e.confidence""",
    "Whole nodes": "MATCH (s:AudioSegment) RETURN s LIMIT 10000",
    "A transcript for each video": """MATCH (s:AudioSegment) WITH s ORDER BY s.start_time
        RETURN s.asset_id, reduce(all = '', text IN collect(s.text) | all + text)""",
    "Words a segment, as a histogram": """MATCH (s:AudioSegment)
        RETURN size(split(trim(s.text), ' ')) AS words, count(*) ORDER BY words""",
    "Speech by a prefix, in any case": """MATCH (s:AudioSegment)
        WHERE toUpper(s.text) STARTS WITH 'WORD1' AND NOT s.text ENDS WITH '0 ' RETURN count(*)""",
    "People who never meet one": f"""MATCH {PERSON}, (q:Person) WHERE q <> p
        AND NOT EXISTS {{ (p)<-[:APPEARS_IN]-(:Frame)-[:APPEARS_IN]->(q) }} RETURN q.name""",
    "Each person's commonest object": """MATCH (p:Person)<-[:APPEARS_IN]-()-[:CONTAINS]->(o)
        WITH p, o, count(*) AS n ORDER BY n DESC, o.name RETURN p.name, collect(o.name)[0]""",
    "Each object's surest frame": """MATCH (f:Frame)-[e:CONTAINS]->(o:Object)
        WITH o, max(e.confidence) AS best MATCH (f:Frame)-[e:CONTAINS]->(o)
        WHERE e.confidence = best RETURN o.name, f.id""",
    "Share of each video with people": """MATCH (f:Frame) RETURN f.asset_id,
        avg(CASE WHEN EXISTS { (f)-[:APPEARS_IN]->() } THEN 1.0 ELSE 0.0 END)""",
    "Crowds, by size": """MATCH (f:Frame) OPTIONAL MATCH (f)-[:APPEARS_IN]->(p)
        WITH f, count(p) AS people RETURN people, count(*) ORDER BY people""",
    "Frames with all of three objects": """MATCH (f:Frame)-[:CONTAINS]->(o:Object)
        WHERE o.name IN ['object 0', 'object 1', 'object 2']
        WITH f, count(DISTINCT o) AS n WHERE n = 3 RETURN f.id""",
    "A person who stays for three frames": f"""MATCH {PERSON}<-[:APPEARS_IN]-(a:Frame),
        path = (a)-[:NEXT_FRAME*2]->(:Frame)
        WHERE all(f IN nodes(path) WHERE (f)-[:APPEARS_IN]->(p)) RETURN a.id""",
    "Clips as nested documents": f"""MATCH {PERSON}<-[:APPEARS_IN]-(:Frame)-[:PART_OF]->(c:Clip)
        WITH DISTINCT c RETURN {{id: c.id, start: c.start_time, objects:
        [(c)<-[:PART_OF]-()-[e:CONTAINS]->(o) | {{name: o.name, sure: e.confidence}}]}} AS clip""",
    "What is said while a person is seen": f"""MATCH {PERSON}<-[:APPEARS_IN]-(f:Frame)
        MATCH (s:AudioSegment {{asset_id: f.asset_id}})
        WHERE s.start_time <= f.start_time < s.end_time RETURN DISTINCT s.text""",
    "The longest absence of a person": f"""MATCH {PERSON}<-[:APPEARS_IN]-(f:Frame)
        WITH f ORDER BY f.start_time WITH f.asset_id AS video, collect(f.start_time) AS times
        UNWIND range(1, size(times) - 1) AS i RETURN video, max(times[i] - times[i - 1])""",
    "Two kinds of count in one table": """MATCH (p:Person)<-[e]-() RETURN p.name AS name,
        count(e) AS n UNION ALL MATCH (o:Object)<-[e]-() RETURN o.name AS name, count(e) AS n""",
    "Objects most alike by their frames": """MATCH (a:Object {name: 'object 7'})
        <-[:CONTAINS]-(f)-[:CONTAINS]->(b:Object) WITH a, b, count(f) AS both
        RETURN b.name, toFloat(both) / (COUNT { (a)<--() } + COUNT { (b)<--() } - both) AS alike
        ORDER BY alike DESC LIMIT 5""",
    "Confidence in tenths, by type": """MATCH ()-[e:CONTAINS|APPEARS_IN]->()
        RETURN type(e), toInteger(e.confidence * 10) AS tenth, count(*) ORDER BY tenth""",
    "A node of any kind, by part of its id": """MATCH (n) WHERE n.id STARTS WITH 'abc'
        RETURN labels(n), n.id, coalesce(n.name, n.text, toString(n.start_time))""",
}


@contextmanager
def serving(graph: str) -> Iterator[httpx.Client]:
    command = [*MMKG, "serve", graph, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = re.findall(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=f"{address}/api/v1", timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.send_signal(signal.SIGINT)


def timed_once(call: Callable[[], bytes]) -> tuple[bytes, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def report(folder: Path, frames: int) -> None:
    graph = build_graph(folder, frames)
    print(f"| {frames:,} frames | Rows | Python, ms | HTTP, ms | Command, ms |")
    print("|---|---|---|---|---|")
    with serving(graph.uri) as client:
        for name, cypher in QUESTIONS.items():
            in_python = partial(graph.query, cypher)
            by_http = partial(client.post, "/query", json={"query": cypher})
            printed, command = timed_once(
                partial(subprocess.check_output, [*MMKG, "query", graph.uri, cypher, "--json"])
            )
            rows, served = len(in_python()), by_http().raise_for_status().json()["rows"]
            if not rows == len(served) == len(json.loads(printed)):
                raise SystemExit(f"{name}: the doors give different rows")
            python, http = (1000 * median(take_turn(call)) for call in (in_python, by_http))
            times = f"{python:.2f} | {http:.1f} | {1000 * command:.0f}"
            print(f"| {name} | {rows:,} | {times} |", flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[4000, 400_000])
    for size in parser.parse_args().frames:
        with TemporaryDirectory() as scratch:
            report(Path(scratch), size)
