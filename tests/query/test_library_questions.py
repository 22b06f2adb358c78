"""Each question about the library is answered, or refused with a hint that leads to its answer."""

import re

import pytest
from lance_mmkg import QueryError
from support import library
from support.library_questions import QUESTIONS, Refused
from support.small_graph import rows_of


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return library.build(tmp_path_factory.mktemp("questions") / "library")


def question(case):
    query = case[0].first if isinstance(case[0], Refused) else case[0]
    return query.splitlines()[0].removeprefix("// ")


def comparable(value):
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return round(float(value), 4) if type(value) in (int, float) else value


@pytest.mark.parametrize("case", QUESTIONS, ids=question)
def test_question(graph, case):
    query, answer = case
    if isinstance(query, Refused):
        with pytest.raises(QueryError, match=re.escape(query.hint)):
            graph.query(query.first)
        query = query.second
    due = comparable([row if isinstance(row, tuple | list) else [row] for row in answer])
    rows = comparable(rows_of(graph.query(query)))
    assert due, "the library does not try this question"
    if "ORDER BY" in query.rpartition("RETURN")[2].rpartition("}")[2]:
        assert rows == due
    else:
        assert sorted(rows, key=repr) == sorted(due, key=repr)
