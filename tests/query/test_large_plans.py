"""On graphs where every rule applies, the rows depend on no rule, thread or earlier version."""

import random

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, _native
from support.random_cypher import CONFIG
from support.random_joins import hub_graph, join_conditions, random_join
from support.small_graph import config_of, rows_of


def texts(engine, query, **options):
    """As text, in which NaN equals itself."""
    return [repr(row) for row in rows_of(engine.execute(query, **options))]


@pytest.mark.parametrize("seed", range(4))
def test_no_rule_and_no_thread_changes_the_rows(seed):
    rng = random.Random(seed)
    engine = CypherEngine(CONFIG, hub_graph(seed, loops=seed % 2 == 1, repeated_ids=seed > 1))
    for _ in range(25):
        query = random_join(rng)
        due = sorted(texts(engine, query, disabled_rules=_native.RULES))
        for rules in ([], rng.sample(_native.RULES, 3)):
            assert sorted(texts(engine, query, disabled_rules=rules)) == due, (rules, query)


@pytest.mark.parametrize("condition", join_conditions("a", "b"))
def test_a_join_finds_the_pairs_that_testing_every_pair_does(condition):
    engine = CypherEngine(CONFIG, hub_graph(0, loops=False, repeated_ids=False))
    query = f"MATCH (a:A), (b:B) WHERE {condition} RETURN a.id, b.id ORDER BY a.id, b.id"
    due = engine.execute(query, disabled_rules=_native.RULES)
    assert due.num_rows > 0
    assert engine.execute(query, disabled_rules=["index_lookup"]) == due
    assert "Join" in engine.explain(query, disabled_rules=["index_lookup"])


ORDERED = "UNWIND range(1, 400000) AS n WITH n ORDER BY n * 7919 % 400009"


@pytest.mark.parametrize(
    "rest",
    [
        "WHERE n % 3 = 0 RETURN n",
        "RETURN n % 5 AS key, collect(n) AS all ORDER BY key",
        "MATCH (a:A {id: n % 100}) WITH n, a SKIP 390000 RETURN n LIMIT 9000",
    ],
)
def test_every_core_keeps_the_order_of_a_sort(rest):
    engine = CypherEngine(CONFIG, hub_graph(0, loops=False, repeated_ids=False))
    numbers = np.arange(1, 400_001)
    numbers = numbers[np.argsort(numbers * 7919 % 400_009)]
    due = {
        "W": numbers[numbers % 3 == 0],
        "R": np.concatenate([numbers[numbers % 5 == key] for key in range(5)]),
        "M": numbers[390_000:399_000],
    }[rest[0]]
    for rules in ([], ["parallel"]):
        column = engine.execute(f"{ORDERED} {rest}", disabled_rules=rules).columns[-1]
        assert np.array_equal(np.hstack(column.to_numpy()) if rest[0] == "R" else column, due)


@pytest.mark.parametrize("condition", ["o.id % 40 = 7", "o.id > 10", "7 / (o.id - 99) = -7"])
@pytest.mark.parametrize("hop", ["-[:R]->", "-[:R]-"])
def test_a_count_is_the_same_from_a_few_chosen_neighbours(condition, hop):
    rng = np.random.default_rng(2)
    sources, targets = rng.integers(100, 70_000, 90_000), rng.integers(99, size=90_000)
    tables = {
        "A": pa.table({"id": range(100, 70_000)}),
        "B": pa.table({"id": range(100)}),
        "R": pa.table({"_src": sources, "_dst": targets}),
    }
    engine = CypherEngine(config_of("AB", "R"), tables)
    chosen = {"o.id % 40 = 7": targets % 40 == 7, "o.id > 10": targets > 10}
    due = np.bincount(sources[chosen.get(condition, targets == 98)], minlength=70_000)[100:]
    query = f"MATCH (a:A) RETURN COUNT {{ (a){hop}(o:B) WHERE {condition} }} ORDER BY a.id"
    assert np.array_equal(engine.execute(query)[0], due)


def test_an_error_comes_only_from_a_row_that_is_asked_for(engine):
    query = "UNWIND range(400000, 0, -1) AS n WITH 1 / n AS x WHERE x >= 0 RETURN x"
    assert engine.execute(f"{query} LIMIT 200000").num_rows == 200_000
    with pytest.raises(ValueError, match="division by zero"):
        engine.execute(query)


def test_a_condition_never_fails_on_a_node_that_the_pattern_rules_out():
    nodes = pa.table({"id": range(3), "x": [0, 1, 2], "day": ["never", "2020-01-01", None]})
    edges = pa.table({"_src": [1, 2], "_dst": [0, 0]})
    engine = CypherEngine(config_of(["N"], ["E"]), {"N": nodes, "E": edges})
    for condition in ["2 / a.x > 1", "date(a.day).year = 2020", "a.day < date('2021-01-01')"]:
        query = f"MATCH (a)-[:E]->() WITH a WHERE {condition} RETURN a.id"
        assert rows_of(engine.execute(query)) == [[1]]


def test_each_version_answers_as_if_it_were_loaded_afresh(tmp_path):
    """Edges may come before their nodes, and a later node may repeat an id."""
    random_, config = np.random.default_rng(0), config_of(["N"], ["E"])
    queries = [
        "MATCH (a)-[e:E]->(b) RETURN count(*), sum(a.n * b.n), sum(e._src)",
        "MATCH (a)-[:E]-(b)-[:E]->(c) RETURN count(*), sum(a.n)",
        "MATCH (a {id: 5})<-[:E*..2]-(b) RETURN b.n ORDER BY b.n",
    ]

    def append(name, **columns):
        datasets[name] = lance.write_dataset(pa.table(columns), tmp_path / name, mode="append")

    datasets, engine, versions, nodes = {}, None, [], 0
    for new_ids, edges, named_ids in [
        (range(6000), 9000, 6000),
        (range(6000, 6100), 1200, 6100),
        ([], 50, 6200),
        (range(6100, 6200), 0, 1),
        ([5, 7], 0, 1),
        (range(6200, 9000), 4000, 9000),
    ]:
        if new_ids:
            append("N", id=new_ids, n=range(nodes, nodes := nodes + len(new_ids)))
        if edges:
            append(
                "E",
                **dict(
                    zip(["_src", "_dst"], random_.integers(named_ids, size=(2, edges)), strict=True)
                ),
            )
        engine = CypherEngine(config, datasets, previous=engine)
        fresh = CypherEngine(config, {name: data.to_table() for name, data in datasets.items()})
        versions.append((engine, [texts(fresh, query) for query in queries]))
        for version, due in versions:
            assert [texts(version, query) for query in queries] == due


def test_a_count_past_64_bits_is_refused():
    labels, types = "ABCDEFGH", "RSTUVWX"
    tables = {label: pa.table({"id": [n]}) for n, label in enumerate(labels)}
    for n, kind in enumerate(types):
        tables[kind] = pa.table({"_src": [n] * 1000, "_dst": [n + 1] * 1000})
    engine = CypherEngine(config_of(labels, types), tables)
    path = "MATCH (:A)" + "".join(f"-[:{kind}]->()" for kind in types[:6])
    assert rows_of(engine.execute(f"{path} RETURN count(*)")) == [[10**18]]
    with pytest.raises(ValueError, match="64-bit"):
        engine.execute(f"{path}-[:X]->() RETURN count(*)")


def test_a_groups_list_is_not_copied_for_each_of_its_items(engine):
    query = """UNWIND range(0, 199999) AS n WITH n % 2 AS key, collect(n) AS all
        UNWIND range(0, size(all) - 2) AS i
        RETURN key, sum(all[i + 1] - all[i]),
            max(CASE WHEN i = 0 THEN size([j IN range(0, i) | all[j]]) END)
        ORDER BY key"""
    assert rows_of(engine.execute(query, memory_limit=64 << 20)) == [[0, 199998, 1], [1, 199998, 1]]
