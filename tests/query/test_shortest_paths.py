"""Shortest paths, cycles among them, against the shortest of all paths."""

import random
from collections import defaultdict

import pytest
from lance_mmkg import CypherEngine
from support.random_cypher import CONFIG, random_graph

RETURNED = "RETURN a.id AS a, b.id AS b, [r IN relationships(p) | r.eid] AS used"


def paths_by_ends(engine, query):
    paths = defaultdict(list)
    for row in engine.execute(query).to_pylist():
        paths[row["a"], row["b"]].append(row["used"])
    return paths


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("edge", ["-[*..4]->", "-[*..4]-", "<-[:R*0..3]-", "-[:S*1..1]-"])
@pytest.mark.parametrize("before", ["", "MATCH (a), (b) WITH a, b LIMIT 1000"])
def test_shortest_paths_are_the_shortest_of_all(seed, edge, before):
    engine = CypherEngine(CONFIG, random_graph(random.Random(seed), loops=seed % 2))
    due = {
        ends: sorted(path for path in paths if len(path) == min(map(len, paths)))
        for ends, paths in paths_by_ends(engine, f"MATCH p = (a){edge}(b) {RETURNED}").items()
    }
    every = paths_by_ends(engine, f"{before} MATCH p = allShortestPaths((a){edge}(b)) {RETURNED}")
    assert {ends: sorted(paths) for ends, paths in every.items()} == due
    one = paths_by_ends(engine, f"{before} MATCH p = shortestPath((a){edge}(b)) {RETURNED}")
    assert one.keys() == due.keys()
    assert all(len(paths) == 1 and paths[0] in due[ends] for ends, paths in one.items())
