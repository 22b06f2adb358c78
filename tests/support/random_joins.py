"""Seeded graphs that are large enough for every rule to apply, and queries that join and count."""

import numpy as np
import pyarrow as pa
from support.random_cypher import LABELS, TYPES

NODES, EDGES = 240, 1500


def hub_graph(seed, *, loops, repeated_ids):
    """Tables for `random_cypher.CONFIG`, with hubs, parallel edges, nulls and one long interval."""
    random = np.random.default_rng(seed)

    def with_nulls(values):
        return pa.array(values, mask=random.random(len(values)) < 0.1)

    starts = random.integers(100, size=NODES)
    lengths = np.where(np.arange(NODES) % 100 == 3, 90, random.integers(4, size=NODES))
    nodes = pa.table(
        {
            "id": np.arange(NODES) - repeated_ids * (np.arange(NODES) % 40 == 9),
            "x": with_nulls(random.integers(-2, 6, NODES)),
            "f": with_nulls(random.choice([-0.0, 0.0, 0.5, 2.0, 40.0, np.nan], NODES)),
            "narrow": with_nulls(random.choice(np.float32([0.1, 0.4, 0.5, 8, np.inf]), NODES)),
            "exact": with_nulls(random.integers(5, size=NODES) / 2).cast(pa.decimal128(9, 2)),
            "s": with_nulls(random.choice(["a", "A", "b", "é", "É", ""], NODES)),
            "since": with_nulls(starts.astype("M8[s]")),
            "until": with_nulls((starts + lengths).astype("M8[s]").astype("M8[ms]")),
        }
    )
    tables = dict(zip(LABELS, [nodes[:160], nodes[160:]], strict=True))
    for kind in TYPES:
        sources, targets = ((NODES + 2) * random.random((2, EDGES)) ** 1.5).astype(int)
        edges = {"src": sources, "dst": targets, "w": with_nulls(random.integers(3, size=EDGES))}
        tables[kind] = pa.table(edges).filter(loops | (sources != targets))
    return tables


def _hop(rng, name, ends):
    inside = name + rng.choice([":R", ":R", ":S", ":R|S"])
    return rng.choice(["({})-[{}]->({})", "({})<-[{}]-({})", "({})-[{}]-({})"]).format(
        ends[0], inside, ends[1]
    )


def _condition(rng, nodes, edges):
    a, b = rng.sample(nodes, 2)
    return rng.choice(
        [
            f"{a}.x > 1",
            f"{a}.x = 2",
            f"toLower({a}.s) = 'é'",
            f"{a}.id IN [0, 1, 8, 170]",
            f"{a} <> {b}",
            f"{a}.x < {b}.x",
            f"{rng.choice(edges)}.w = 1",
            f"{rng.choice(edges)}.w <= {a}.x",
            f"NOT ({a})-[:S]->({b})",
            f"EXISTS {{ ({a})-[:S]->(o:B)<-[:R]-(p) WHERE p.x = 3 }}",
            f"COUNT {{ ({a})-[:R]-(:A) }} > 6",
        ]
    )


def join_conditions(a, b):
    return [
        f"{a}.x = {b}.x",
        f"{a}.x + 1 = {b}.f",
        f"{a}.f = {b}.f",
        f"toUpper({a}.s) = toUpper({b}.s)",
        f"{a}.since = {b}.until",
        f"{a}.f <= {b}.x",
        f"[{a}.x, {a}.s] = [{b}.f, {b}.s]",
        f"coalesce({a}.s, {a}.x) = coalesce({b}.f, {b}.s)",
        f"{a}.narrow = {b}.f / 5",
        f"{a}.exact = {b}.f",
        f"abs({a}.x - {b}.f) <= 1",
        f"abs({a}.narrow - {b}.f) = 1.5",
        f"{a}.exact - {b}.x > {b}.f",
        f"duration('PT1S') <= {a}.since - {b}.until <= duration('PT3S')",
        f"duration.between({a}.until, {b}.since) = duration('PT2S')",
        f"{a}.since < {b}.until AND {b}.since < {a}.until",
        f"{a}.until <= {b}.since <= {a}.until + duration({{seconds: 2}})",
    ]


def random_join(rng):
    """A tree or a cycle of up to three edges, perhaps joined with another part by its values."""
    nodes, patterns = ["a"], []
    edges = [f"e{n}" for n in range(rng.randint(1, 3))]
    for number, edge in enumerate(edges):
        closes = number == 2 and rng.random() < 0.5
        ends = rng.sample(nodes, 2) if closes else [rng.choice(nodes), "bcd"[number]]
        nodes += [] if closes else ends[1:]
        patterns.append(_hop(rng, edge, ends))
    patterns += [f"({node}:{rng.choice(LABELS)})" for node in nodes if rng.random() < 0.7]
    conditions = [_condition(rng, nodes, edges) for _ in range(rng.randint(0, 2))]
    if len(edges) == 1:
        other = rng.choice(["(z:B)", "(z:A)", "(z:B)-[:R]->(:A {x: 1})"])
        joins = rng.sample(join_conditions(rng.choice(nodes), "z"), rng.randint(1, 3))
        if rng.random() < 0.3:
            exists = f"EXISTS {{ MATCH {other} WHERE {' AND '.join(joins)} }}"
            conditions.append(rng.choice(["", "NOT "]) + exists)
        else:
            nodes, patterns, conditions = [*nodes, "z"], [*patterns, other], conditions + joins
    rng.shuffle(patterns)
    match = "MATCH " + patterns[0]
    match += "".join(rng.choice([", ", ", ", " MATCH "]) + pattern for pattern in patterns[1:])
    where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
    a, b = rng.sample(nodes, 2)
    returned = [
        "count(*)",
        f"count({a}), sum({b}.x), avg({b}.x)",
        f"{a}.s, count(*), min({a}.f), max({b}.since)",
        f"{a}.s, {b}.x, sum({a}.until - {a}.since)",
        f"{a}.id, count(DISTINCT {b}.s)",
        f"{a}.x, count(DISTINCT {b}), count(*)",
        f"DISTINCT {a}.s, {b}.x",
        f"{a}.x, size(collect({b}.s))",
    ]
    return f"{match} {where} RETURN {rng.choice(returned)}"
