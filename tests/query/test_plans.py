"""The plan that each rule gives, and the one without it."""

import re

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine
from support.small_graph import config_of

PEOPLE, TOWNS = 5000, 20


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    numbers = np.arange(PEOPLE)
    sources, targets = random.integers(PEOPLE, size=(2, 20 * PEOPLE))
    tables = {
        "Person": pa.table(
            {
                "id": numbers,
                "name": [f"P{n}" for n in numbers],
                "age": numbers % 80,
                "embedding": pa.FixedSizeListArray.from_arrays(random.random(2 * PEOPLE, "f"), 2),
                "photo": [b"JPEG"] * PEOPLE,
            }
        ),
        "Town": pa.table({"id": -1 - np.arange(TOWNS), "name": [f"T{n}" for n in range(TOWNS)]}),
        "KNOWS": pa.table({"_src": sources, "_dst": targets}).filter(sources != targets),
        "IN": pa.table({"_src": numbers, "_dst": -1 - numbers % TOWNS}),
    }
    return CypherEngine(config_of(["Person", "Town"], ["KNOWS", "IN"]), tables)


def steps(plan):
    """The operators in the order that they run, and then those of each subplan."""
    parts = [re.findall(r"(?m)^ *(\w+)(?=.*\])", part)[::-1] for part in plan.split("\n\n")]
    return " / ".join(" ".join(step for step in part if step != "Projection") for part in parts)


PAIR = "MATCH (a:Person), (b:Person) WHERE"
KNOWN = "(a:Person)-[:KNOWS]->(b:Person)"
NEAREST = "MATCH (a:Person) RETURN a.id ORDER BY visual_similarity(a, [1, 0]) DESC LIMIT 3"
# The rule, a query, its plan, and its plan without the rule.
PLANS = [
    (
        "join_order",
        f"MATCH {KNOWN} WHERE b.id = 1 RETURN a.id",
        "IndexLookup Hop",
        "Scan Hop NodeFilter",
    ),
    ("index_lookup", "MATCH (a:Person {name: 'P1'}) RETURN a.id", "IndexLookup", "Scan Filter"),
    (
        "hash_join",
        f"{PAIR} toLower(a.name) = toLower(b.name) RETURN a.id, b.id",
        "Scan HashJoin / Scan",
        "Scan Scan Filter",
    ),
    (
        "hash_join",
        f"{PAIR} a.id < b.id AND b.id < a.id + 5 RETURN a.id, b.id",
        "Scan IntervalJoin Filter Filter / Scan",
        "Scan Scan Filter Filter",
    ),
    (
        "hash_join",
        "MATCH (a:Person) WHERE NOT EXISTS { (b:Person) WHERE b.age + 1 = a.age } RETURN a.id",
        "Scan Filter / Scan / OuterRows HashJoin",
        "Scan Filter / OuterRows Scan Filter",
    ),
    (
        "hash_join",
        f"{PAIR} abs(a.age - b.age) <= 2 RETURN a.id, b.id",
        "Scan IntervalJoin Filter / Scan",
        "Scan Scan Filter",
    ),
    (
        "hash_join",
        f"{PAIR} [a.age, a.name] = [b.age, b.name] RETURN a.id, b.id",
        "Scan HashJoin Filter / Scan",
        "Scan Scan Filter",
    ),
    (
        "intersect",
        f"MATCH {KNOWN}-[:KNOWS]->(c:Person)-[:KNOWS]->(a) RETURN c.id",
        "Scan Hop Intersect",
        "Scan Hop Hop HopInto",
    ),
    (
        "count_branches",
        f"MATCH {KNOWN}-[:KNOWS]->(:Person) RETURN count(*)",
        "Scan Count Count Aggregate",
        "Scan Hop Hop Aggregate",
    ),
    (
        "count_branches",
        "MATCH (a:Person) WHERE NOT (a)-[:IN]->(:Town {name: 'T1'}) RETURN a.id",
        "Scan Filter / OuterRows Filter Count",
        "Scan Filter / OuterRows Filter Hop NodeFilter",
    ),
    (
        "node_filter",
        f"MATCH {KNOWN} WHERE a.age > 9 AND b.age > 9 RETURN a.id, b.id",
        "Scan Filter Hop NodeFilter",
        "Scan Filter Hop Filter",
    ),
    ("similarity_scan", NEAREST, "SimilarityScan Sort Limit", "Scan Sort Limit"),
    ("fetch_at_root", "MATCH (a:Person) RETURN a.photo", "Scan FetchPayloads", "Scan"),
]


@pytest.mark.parametrize(("rule", "query", "with_rule", "without"), PLANS)
def test_a_rule_changes_the_plan(people, rule, query, with_rule, without):
    assert steps(people.explain(query)) == with_rule
    assert steps(people.explain(query, disabled_rules=[rule])) == without


@pytest.mark.parametrize(
    ("rule", "query", "shown"),
    [
        ("score_in_place", NEAREST, "visual_similarity_in_place"),
        (
            "group_by_element",
            "MATCH (a:Person)-[:IN]->(t:Town) RETURN t.name, max(a.age)",
            "groupBy=[[get[name](",
        ),
    ],
)
def test_a_rule_changes_an_expression(people, rule, query, shown):
    assert shown in people.explain(query)
    assert shown not in people.explain(query, disabled_rules=[rule])


@pytest.mark.parametrize(
    "pattern",
    [
        "(a:Person {id: 1})-[:KNOWS]->(b:Person)-[:IN]->(t:Town)",
        "(t:Town)<-[:IN]-(b:Person)<-[:KNOWS]-(a:Person {id: 1})",
        "(t:Town), (b:Person) MATCH (b)-[:IN]->(t) MATCH (a)-[:KNOWS]->(b) WITH * WHERE a.id = 1",
    ],
)
def test_how_a_pattern_is_written_does_not_change_its_plan(people, pattern):
    assert steps(people.explain(f"MATCH {pattern} RETURN t.name")) == "IndexLookup Hop Hop"


@pytest.mark.parametrize("returned", ["collect(a.id)", "sum(rand())", "a.id", "count(b.age)"])
def test_rows_are_listed_where_a_count_would_not_do(people, returned):
    assert "Count" not in steps(people.explain(f"MATCH {KNOWN} RETURN a.age, {returned}"))


def test_a_plan_has_estimates_and_a_profile_has_rows_and_times(people):
    query = "MATCH (t:Town)<-[:IN]-(a:Person) WHERE t.name = 'T1' RETURN a.age ORDER BY a.age"
    assert re.search(
        rf"Scan: Town .*\[about {TOWNS} rows\]", people.explain("MATCH (t:Town) RETURN 1")
    )
    given = re.findall(r"(\w+).*; gave (\d+) in [\d.]+ ms\]", people.profile(query))
    assert [step for step in given if step[0] != "Projection"] == [
        ("Sort", "250"),
        ("Hop", "250"),
        ("IndexLookup", "1"),
    ]
