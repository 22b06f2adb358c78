"""Random queries on random graphs must give the same rows however they are run."""

import random
from decimal import Decimal

import ladybug
import lance
import pytest
from lance_mmkg import CypherEngine, _native
from support.random_cypher import CONFIG, LABELS, TYPES, random_graph, random_query


def comparable(rows, ordered):
    def value(item):
        is_number = isinstance(item, int | float | Decimal) and not isinstance(item, bool)
        return round(float(item), 9) + 0.0 if is_number else item

    rows = [[value(item) for item in row] for row in rows]
    return rows if ordered else sorted(rows, key=repr)


def ours(engine, query, **options):
    table = engine.execute(query.ours, **options)
    return comparable((row.values() for row in table.to_pylist()), query.ordered)


def load_ladybug(tables):
    database = ladybug.Database(buffer_pool_size=256 << 20, max_db_size=1 << 30, max_num_threads=1)
    connection = ladybug.Connection(database)
    ends = ", ".join(f"FROM {source} TO {target}" for source in LABELS for target in LABELS)
    label_of = {}
    for label in LABELS:
        columns = "id INT64 PRIMARY KEY, x INT64, f DOUBLE, s STRING, t BOOL"
        connection.execute(f"CREATE NODE TABLE {label}({columns})")
        for node in tables[label].to_pylist():
            connection.execute(f"CREATE (:{label} {{id: $id, x: $x, f: $f, s: $s, t: $t}})", node)
            label_of[node["id"]] = label
    for kind in TYPES:
        connection.execute(f"CREATE REL TABLE {kind}({ends}, eid INT64, w INT64)")
        for edge in tables[kind].to_pylist():
            connection.execute(
                f"MATCH (a:{label_of[edge['src']]} {{id: $src}}), "
                f"(b:{label_of[edge['dst']]} {{id: $dst}})"
                f"CREATE (a)-[:{kind} {{eid: $eid, w: $w}}]->(b)",
                edge,
            )
    return connection


# On other seeds about one query in 200 meets a fault of Ladybug 0.22: it drops the ORDER BY of a
# WITH ... LIMIT that an aggregate follows, and loses repeated rows at some OPTIONAL MATCHes.
@pytest.mark.parametrize("seed", range(6))
def test_ladybug_agrees(seed):
    rng = random.Random(seed)
    # Ladybug matches a self-loop twice in an undirected pattern.
    tables = random_graph(rng, loops=False)
    engine, peer = CypherEngine(CONFIG, tables), load_ladybug(tables)
    for _ in range(50):
        query = random_query(rng)
        due = comparable(peer.execute(query.ladybug).get_all(), query.ordered)
        assert ours(engine, query) == due, query.ours


@pytest.mark.parametrize("seed", range(100, 104))
def test_no_rule_changes_the_rows(seed):
    rng = random.Random(seed)
    engine = CypherEngine(CONFIG, random_graph(rng, loops=True))
    for _ in range(30):
        query = random_query(rng)
        due = ours(engine, query)
        for rules in [*([rule] for rule in _native.RULES), _native.RULES]:
            assert ours(engine, query, disabled_rules=rules) == due, (rules, query.ours)


@pytest.mark.parametrize("seed", range(200, 202))
def test_lance_tables_past_the_resident_budget_give_the_same_rows(seed, tmp_path, no_budget):
    rng = random.Random(seed)
    tables = random_graph(rng, loops=True)
    datasets = {
        name: lance.write_dataset(table, tmp_path / name, max_rows_per_file=3)
        for name, table in tables.items()
    }
    in_memory, on_disk = CypherEngine(CONFIG, tables), CypherEngine(CONFIG, datasets)
    for _ in range(30):
        query = random_query(rng)
        assert ours(on_disk, query) == ours(in_memory, query), query.ours
