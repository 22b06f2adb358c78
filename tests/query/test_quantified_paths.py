"""Quantified path patterns on random graphs, against a plain search."""

import random

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine
from support.small_graph import config_of, rows_of

NODES, EDGES = 7, 11
# A repeat, the direction of each of its hops, and its condition on (start, nodes, edges).
REPEATS = [
    ("(a)-[r:E]->(b)", ">", lambda s, n, e: True),
    (
        "(a)<-[r:E]-(b) WHERE a.id <> b.id AND r.id % 4 > 0",
        "<",
        lambda s, n, e: n[0] != n[1] and e[0] % 4,
    ),
    ("(a)-[r:E]-(b WHERE b.id > 1)", "-", lambda s, n, e: n[1] > 1),
    ("(a)-[r:E]->(b)<-[:E]-(c) WHERE c.id >= a.id", "><", lambda s, n, e: n[2] >= n[0]),
    ("(a)-[r:E]-(b)-[:E]->() WHERE b.id <> s.id", "->", lambda s, n, e: n[1] != s),
]


def trails(edges, directions, nodes, used):
    """Every (nodes, edges) that goes on from the last of `nodes` in these directions."""
    if not directions:
        yield nodes, used
        return
    for edge, (source, target) in enumerate(edges):
        ways = {">": {(source, target)}, "<": {(target, source)}}
        for near, far in ways.get(directions[0], ways[">"] | ways["<"]):
            if near == nodes[-1] and edge not in used:
                yield from trails(edges, directions[1:], [*nodes, far], [*used, edge])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("repeat", "directions", "holds"), REPEATS)
def test_paths_are_those_of_a_plain_search(seed, repeat, directions, holds):
    draw, hops = random.Random(seed), len(directions)
    edges = [(draw.randrange(NODES), draw.randrange(NODES)) for _ in range(EDGES)]
    sources, targets = zip(*edges, strict=True)
    tables = {
        "N": pa.table({"id": range(NODES)}),
        "E": pa.table({"id": range(EDGES), "_src": sources, "_dst": targets}),
    }
    engine = CypherEngine(config_of(["N"], ["E"]), tables)
    due = [
        [nodes, nodes[1::hops], used[::hops]]
        for start in range(NODES)
        for count in range(4)
        for nodes, used in trails(edges, directions * count, [start], [])
        if all(holds(start, nodes[at:], used[at:]) for at in range(0, len(used), hops))
    ]
    returned = "RETURN [n IN nodes(p) | n.id], [n IN b | n.id], [e IN r | e.id]"
    # Fixing the last node makes the search run backwards.
    for last, ends in [("", range(NODES)), ("{id: 3}", [3])]:
        found = engine.execute(f"MATCH p = (s) ({repeat}){{0,3}} ({last}) {returned}")
        assert sorted(rows_of(found)) == sorted(row for row in due if row[0][-1] in ends)


def test_a_condition_cuts_the_search_short():
    """Listing every path of this graph, to test it afterwards, would pass the limit on steps."""
    pairs = [(a, b) for a in range(14) for b in range(14) if a != b]
    edges = pa.table(dict(zip(["_src", "_dst"], zip(*pairs, strict=True), strict=True)))
    engine = CypherEngine(config_of(["N"], ["E"]), {"N": pa.table({"id": range(14)}), "E": edges})
    query = "MATCH (:N {id: 0}) ((a)-->(b) WHERE b.id = a.id + 1)+ () RETURN count(*)"
    assert rows_of(engine.execute(query)) == [[13]]
