"""lance-graph's SQL classes, and Cypher written as SQL."""

import random

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, CypherQuery, QueryError, SqlEngine, SqlQuery
from support.random_cypher import CONFIG
from support.random_joins import hub_graph
from support.small_graph import CONFIG as SMALL_CONFIG
from support.small_graph import TABLES, rows_of

PEOPLE = pa.table({"id": [1, 2, 3], "Name": ["Ann", "Bob", "Cy"], "age": [41, 29, None]})


def test_a_query_folds_the_names_of_tables_and_columns():
    query = SqlQuery("SELECT name FROM person WHERE age > 30")
    assert query.execute({"Person": PEOPLE}).to_pydict() == {"name": ["Ann"]}
    plans = query.explain({"Person": PEOPLE})
    assert "== Logical Plan ==" in plans and "== Physical Plan ==" in plans


def test_an_engine_keeps_the_rows_that_it_was_given():
    ages = np.array([41, 29])
    engine = SqlEngine({"Person": pa.table({"age": ages})})
    ages[:] = 0
    assert rows_of(engine.execute("SELECT sum(age) FROM person")) == [[70]]
    assert engine.execute("SELECT age FROM person WHERE age < 0").to_pydict() == {"age": []}


def test_a_lance_dataset_is_read_whole(tmp_path):
    dataset = lance.write_dataset(pa.table({"id": range(25_000)}), tmp_path)
    assert rows_of(SqlQuery("SELECT count(*) FROM t").execute({"t": dataset})) == [[25_000]]


def test_sql_has_the_plugins_functions():
    rows = SqlEngine(TABLES).execute(
        """SELECT unnest(temporal_window(blob_data, 1, NULL)) FROM (
            SELECT * FROM clip ORDER BY visual_similarity(embedding, [0, 0, 1]) DESC LIMIT 1
        ) best"""
    )
    assert rows_of(rows) == [[b"Bc3"]]


@pytest.mark.parametrize(
    ("sql", "cause"), [("SELECT nope FROM person", "nope"), ("SELEC 1", "SELEC")]
)
def test_a_mistake_is_named(sql, cause):
    with pytest.raises(QueryError, match=cause):
        SqlQuery(sql).execute({"Person": PEOPLE})


def same_rows(engine, sql_engine, text):
    expected = sorted(rows_of(engine.execute(text)), key=repr)
    assert sorted(rows_of(sql_engine.execute(engine.to_sql(text))), key=repr) == expected, text
    return len(expected)


@pytest.mark.parametrize(
    "text",
    [
        "MATCH (a:Person)<-[:CONTAINS]-(c:Clip)-[:CONTAINS]->(b:Person) RETURN a.id, b.id, c.id",
        "MATCH (a:Clip)-[:SIM]-(b:Clip) RETURN a.id, b.id",
        "MATCH (a)-->(p:Person {id: 'p1'}) RETURN a.id, a.title",
        "MATCH (a:Clip {id: 'c2'})-[r]->(b) RETURN b.id, b.age, r.w",
        "MATCH (a:Clip)-[:NEXT_SCENE*2 {w: 1}]->(b) RETURN a.id, b.id",
        "MATCH (a:Clip)-[:!NEXT_SCENE]->(b:!Person) RETURN a.id, b.id",
        "MATCH (p:Person) MATCH (p)--(c:Clip|VideoClip) RETURN p.id, count(DISTINCT c)",
        "MATCH (a:Person), (b:Person) WHERE a <> b RETURN count(*)",
        "RETURN 1 + 1",
    ],
)
def test_a_fixed_length_pattern_is_written_as_sql(engine, text):
    assert same_rows(engine, SqlEngine(TABLES), text)


@pytest.mark.parametrize("repeated_ids", [False, True])
def test_random_patterns_give_the_same_rows_in_sql(repeated_ids):
    tables = hub_graph(5, loops=True, repeated_ids=repeated_ids)
    engine, sql_engine, rng = CypherEngine(CONFIG, tables), SqlEngine(tables), random.Random(1)

    def node(name):
        return f"({name}{rng.choice([':A', ':A', ':B', ''])})"

    def hop(name):
        return rng.choice(["-[{}]->", "<-[{}]-", "-[{}]-"]).format(name + rng.choice([":R", ":S"]))

    for _ in range(6):
        pattern = "(a:A)" + hop("r") + node("b") + hop("s") + rng.choice(["(a)", node("c")])
        text = f"MATCH {pattern} WHERE a.x = 2 RETURN b.x, count(*), sum(s.w), count(DISTINCT r)"
        same_rows(engine, sql_engine, text)


def test_a_path_of_varying_length_is_refused():
    query = CypherQuery("MATCH (a:Clip)-[:SIM*1..2]->(b) RETURN b.id").with_config(SMALL_CONFIG)
    with pytest.raises(QueryError, match="cannot express a path of varying length"):
        query.to_sql(TABLES)
