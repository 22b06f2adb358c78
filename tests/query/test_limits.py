"""Hostile and runaway queries end in a quick, clear refusal."""

import contextlib
import itertools
import json
import random
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, CypherQuery
from lance_mmkg.errors import MmkgError, QueryError, QueryLimitError, QueryTimeoutError
from support.small_graph import config_of, rows_of

# 10^12 rows, in little memory.
ENDLESS = (
    "UNWIND range(1, 10000) AS a UNWIND range(1, 10000) AS b UNWIND range(1, 10000) AS c "
    "RETURN max(a * b % c)"
)


@pytest.fixture(scope="module")
def dense():
    pairs = list(itertools.permutations(range(14), 2))
    edges = pa.table({"_src": [a for a, _ in pairs], "_dst": [b for _, b in pairs]})
    return CypherEngine(config_of(["N"], ["E"]), {"N": pa.table({"id": range(14)}), "E": edges})


def test_an_error_points_at_its_place(engine):
    with pytest.raises(QueryError) as caught:
        engine.execute("MATCH (c:Clip)\nRETURN 'é😀', nosuch(c.id)")
    assert (caught.value.line, caught.value.column) == (2, 14)
    first, *_, source, caret = str(caught.value).splitlines()
    assert "line 2" in first
    assert "column 14" in first
    assert "nosuch" in source
    assert caret.strip().startswith("^")


def test_a_syntax_error_is_raised_at_once_in_every_family():
    with pytest.raises(QueryError) as caught:
        CypherQuery("MATCH (c:Clip RETURN c")
    assert (caught.value.line, caught.value.column) == (1, 15)
    assert all(isinstance(caught.value, kind) for kind in (MmkgError, ValueError, RuntimeError))


DEEP = 5000
TOO_DEEP = {
    "brackets": "RETURN " + "(" * DEEP + "1" + ")" * DEEP,
    "lists": "RETURN " + "[" * DEEP + "1" + "]" * DEEP,
    "maps": "RETURN " + "{a:" * DEEP + "1" + "}" * DEEP,
    "calls": "RETURN " + "abs(" * DEEP + "1" + ")" * DEEP,
    "cases": "RETURN " + "CASE WHEN true THEN " * DEEP + "1" + " END" * DEEP,
    "subqueries": "MATCH (n) WHERE "
    + "EXISTS { (n) WHERE " * DEEP
    + "true"
    + "}" * DEEP
    + " RETURN 1",
    "text": "RETURN '" + "a" * (64 << 20) + "'",
}
LONG = {
    "ORs": "MATCH (n:Clip) WHERE "
    + " OR ".join(f"n.score = {k}" for k in range(3000))
    + " RETURN 1",
    "sums": "MATCH (n:Clip) RETURN n.score" + " + n.score" * DEEP,
    "NOTs": "MATCH (n:Clip) RETURN " + "NOT " * DEEP + "n.score > 1",
    "signs": "RETURN " + "- " * DEEP + "1",
    "comparisons": "RETURN 1" + " <= 1" * DEEP,
    "null tests": "RETURN 1" + " IS NULL" * DEEP,
    "indexes": "RETURN null" + "[0]" * DEEP,
    "fields": "RETURN null" + ".a" * DEEP,
    "clauses": "WITH 1 AS a " + "WITH a + 1 AS a " * DEEP + "RETURN a",
    "doubling": "MATCH (n:Clip) WITH n.score AS a " + "WITH a + a AS a " * 40 + "RETURN a",
    "nested values": "WITH 1 AS a " + "WITH [a] AS a " * 90 + "RETURN a",
    "nested simple cases": "MATCH (n:Clip) RETURN "
    + "CASE " * 30
    + "n.score"
    + " WHEN 1 THEN 2 WHEN 2 THEN 1 END" * 30,
    "unions": " UNION ".join(["RETURN 1 AS a"] * DEEP),
    "hops": "MATCH (:Big)" + "-[:CHAIN]->()" * DEEP + " RETURN 1",
    "items": "RETURN size([" + "1, " * 20_000 + "1])",
}


@pytest.mark.parametrize("name", TOO_DEEP)
def test_a_query_past_a_limit_is_refused(engine, name):
    with pytest.raises(QueryLimitError) as caught:
        engine.execute(TOO_DEEP[name])
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("name", LONG)
def test_a_long_query_is_answered_or_refused_even_on_a_small_stack(engine, name):
    outcome = []

    def run():
        try:
            outcome.append(engine.execute(LONG[name]).num_columns)
        except QueryLimitError:
            outcome.append(1)

    size = threading.stack_size(512 << 10)
    thread = threading.Thread(target=run)
    thread.start()
    threading.stack_size(size)
    thread.join()
    assert outcome == [1]


@pytest.mark.parametrize("returned", ["count(*)", "b.id"])
def test_an_unbounded_path_on_a_dense_graph_is_refused(dense, returned):
    with pytest.raises(QueryLimitError):
        dense.execute(f"MATCH (:N {{id: 0}})-[:E*]->(b) RETURN {returned}")


@pytest.mark.parametrize(
    "query",
    [
        "RETURN range(0, 9223372036854775807)",
        "RETURN size([a IN range(1, 100000) | range(1, 100000)])",
        "RETURN reduce(s = 'ab', n IN range(1, 64) | s + s)",
        "UNWIND range(1, 9000) AS a UNWIND range(1, 9000) AS b RETURN collect(a * b)",
        "UNWIND range(1, 9000) AS a UNWIND range(1, 150) AS b RETURN a, b ORDER BY a * b",
        "UNWIND range(1, 9000) AS a UNWIND range(1, 9000) AS b RETURN a, b",
        "MATCH (a), (b), (c), (d), (e) RETURN DISTINCT a.id, b.id, c.id, d.id, e.id",
    ],
)
def test_memory_is_limited(dense, query):
    with pytest.raises(QueryLimitError):
        dense.execute(query, memory_limit=16 << 20)


PAIRS = "UNWIND range(1, 1000) AS a UNWIND range(1, 1000) AS b WITH a * 7919 % 1000 * 1000 + b AS n"


@pytest.mark.parametrize(
    ("rest", "due"),
    [
        ("ORDER BY n DESC SKIP 999998 RETURN n", [[2], [1]]),
        ("WITH n / 2 AS half, count(*) AS c RETURN count(*), sum(c)", [[500_001, 1_000_000]]),
    ],
    ids=["sort", "group"],
)
def test_a_sort_or_group_past_the_memory_limit_spills(engine, rest, due, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert rows_of(engine.execute(f"{PAIRS} {rest}", memory_limit=12 << 20)) == due
    assert [path.is_dir() for path in tmp_path.rglob("*")] == [True]


def test_a_time_out_stops_a_query_and_leaves_the_engine_usable(engine):
    with pytest.raises(QueryTimeoutError):
        engine.execute(ENDLESS, timeout=0.1)
    with pytest.raises(QueryTimeoutError):
        engine.stream(ENDLESS, timeout=0.1).read_all()
    assert engine.execute("RETURN 1", timeout=600).num_rows == 1


@pytest.mark.parametrize(
    "options", [{"timeout": -1}, {"timeout": float("nan")}, {"disabled_rules": ["no_such_rule"]}]
)
def test_a_bad_option_is_refused(engine, options):
    with pytest.raises(MmkgError):
        engine.execute("RETURN 1", **options)


def test_other_threads_run_during_a_query_and_ctrl_c_stops_it():
    # The thread can send the signal only if the endless query lets go of the GIL.
    program = f"""
import os, signal, threading, time
from lance_mmkg import CypherEngine, GraphConfig
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = CypherEngine(GraphConfig(), {{}})
engine.execute("RETURN 1")
def interrupt():
    start = time.process_time()
    while time.process_time() < start + 0.3:
        time.sleep(0.02)
    os.kill(os.getpid(), {signal.SIGINT.value})
threading.Thread(target=interrupt).start()
try:
    engine.execute({ENDLESS!r})
except KeyboardInterrupt:
    print("stopped", engine.execute("RETURN 1").num_rows)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert run.stdout == b"stopped 1\n", run.stderr


def test_mangled_queries_never_panic(engine):
    lines = (Path(__file__).parent / "cases" / "media.jsonl").read_text().splitlines()
    queries = [re.findall(r"\w+|\S", json.loads(line)["query"]) for line in lines]
    rng = random.Random(0)
    for _ in range(1500):
        tokens = list(rng.choice(queries))
        other = rng.choice(queries)
        at, start = rng.randrange(len(tokens)), rng.randrange(len(other))
        tokens[at : at + rng.randint(0, 2)] = other[start : start + rng.randint(0, 3)]
        # An internal error is not a QueryError, and so fails the test.
        with contextlib.suppress(QueryError):
            engine.execute(" ".join(tokens), timeout=60)
