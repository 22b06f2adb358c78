"""Queries made by damaging and splicing good ones are answered or refused, and nothing else."""

import random
import re
from pathlib import Path

import pytest
from lance_mmkg.errors import QueryError, QueryLimitError
from support import library
from support.library_questions import QUESTIONS, Refused

CASES = Path(__file__).parent / "cases"
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[\w.$]+|->|<-|[<>]=|<>|\S""")
ODD = [
    "null",
    "[]",
    "{}",
    "-1",
    "0",
    "9223372036854775807",
    "1e308",
    "''",
    "{0}",
    "+",
    "*",
    "%",
    "!",
]
# Errors of DataFusion or Arrow that reach the user are mistakes in a plan.
LEAKS = re.compile(r"^(Schema|Cast|Compute|Invalid argument) error|column types|non-nullable|\x00")


def mutants(seeds, count, seed):
    draw = random.Random(seed)
    queries = [TOKEN.findall(re.sub(r"//.*", "", query)) for query in seeds]
    for _ in range(count):
        tokens = list(draw.choice(queries))
        for _ in range(draw.choice([1, 1, 2, 3])):
            at, other = (
                draw.randrange(len(tokens) + 1),
                draw.choice([tokens, draw.choice(queries)]),
            )
            start = draw.randrange(len(other) + 1)
            word = [draw.choice([it for it in [*other, "x"] if it[0].isalnum()])]
            new = draw.choice(
                [[], [draw.choice(ODD)], word, word, other[start : start + draw.randrange(1, 9)]]
            )
            tokens[at : at + draw.choice([0, 1, 1, 1, 3])] = new
        yield " ".join(tokens)


def assert_answered_or_refused(run, query):
    try:
        run(query, timeout=2, memory_limit=200 << 20).validate(full=True)
    except QueryError as error:
        assert not LEAKS.search(str(error)), f"{query}\n{error}"


def test_on_plain_tables(engine):
    seeds = [
        start + query
        for name, start in [("queries.txt", ""), ("expressions.txt", "RETURN ")]
        for query in re.findall("(.*) ==?> ", (CASES / name).read_text("utf-8"))
    ]
    for query in mutants(seeds, 4000, seed=0):
        assert_answered_or_refused(engine.execute, query)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return library.build(tmp_path_factory.mktemp("fuzzing") / "library")


def test_on_a_media_graph(graph):
    seeds = [it.first if isinstance(it, Refused) else it for it, _ in QUESTIONS]
    for query in mutants(seeds, 3000, seed=0):
        assert_answered_or_refused(graph.query, query)


NESTED_REPEATS = "".join(f"((a{n})-->(b{n}) WHERE EXISTS {{ " for n in range(40))


@pytest.mark.parametrize(
    "query",
    [
        "MATCH (n" + ":Frame" * 40_000 + ") RETURN 1",
        "MATCH (n:" + "!" * 1000 + "Frame) RETURN 1",
        "MATCH (n:" + "(" * 1000 + "Frame) RETURN 1",
        "MATCH " + "(" * 1000 + "a)-->(b))+ RETURN 1",
        "MATCH " + "(()-->())+ " * 1000 + "RETURN 1",
        "MATCH " + NESTED_REPEATS + "(z)" + " }){1}" * 40 + " RETURN 1",
        "CALL { " * 1000,
        "RETURN " + "CASE " * 40 + "1" + " WHEN 1, 2, 3 THEN 1 END" * 40,
    ],
    ids=lambda query: query[:20],
)
def test_what_nests_or_repeats_without_end_meets_a_limit(graph, query):
    with pytest.raises(QueryLimitError):
        graph.query(query)


def test_a_long_list_after_when_is_not_nesting(engine):
    query = f"RETURN CASE 999 WHEN {', '.join(map(str, range(1000)))} THEN true END AS found"
    assert engine.execute(query).to_pydict() == {"found": [True]}
