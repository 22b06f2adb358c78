"""Random patterns against a search by brute force, on graphs with self-loops and parallel edges."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest
from lance_mmkg import CypherEngine
from support.random_cypher import CONFIG, LABELS, TYPES, random_graph
from support.small_graph import rows_of


@dataclass
class Hop:
    types: list
    direction: str
    lengths: range | None
    weight: int | None

    def __str__(self):
        inside = ":" + "|".join(self.types) if self.types else ""
        inside += f"*{self.lengths[0]}..{self.lengths[-1]}" if self.lengths else ""
        inside += "" if self.weight is None else f" {{w: {self.weight}}}"
        return f"{'<' * (self.direction == 'in')}-[{inside}]-{'>' * (self.direction == 'out')}"

    def walks(self, edges, at, used, length=0):
        """The end node and the edges so far, for each way to take this hop."""
        lengths = self.lengths or range(1, 2)
        if length in lengths:
            yield at, used
        if length == lengths[-1]:
            return
        for edge in edges:
            fits = edge["type"] in (self.types or TYPES) and self.weight in (None, edge["w"])
            forward = edge["src"] == at and self.direction != "in"
            backward = edge["dst"] == at and self.direction != "out"
            if fits and (forward or backward) and edge["eid"] not in used:
                end = edge["dst"] if forward else edge["src"]
                yield from self.walks(edges, end, (*used, edge["eid"]), length + 1)


def random_hop(rng):
    low = rng.randint(0, 2)
    return Hop(
        rng.sample(TYPES, rng.randint(0, 2)),
        rng.choice(["in", "out", "both"]),
        rng.choice([None, range(low, low + rng.randint(1, 2))]),
        rng.choice([None, None, None, 1]),
    )


@pytest.mark.parametrize("seed", range(12))
def test_paths_are_those_found_by_brute_force(seed):
    rng = random.Random(seed)
    tables = random_graph(rng, loops=seed % 2)
    engine = CypherEngine(CONFIG, tables)
    label_of = {key: label for label in LABELS for key in tables[label]["id"].to_pylist()}
    edges = [edge | {"type": kind} for kind in TYPES for edge in tables[kind].to_pylist()]
    for _ in range(25):
        hops = [random_hop(rng) for _ in range(rng.randint(1, 3))]
        nodes = [(rng.choice("abcde"), rng.choice([None, None, *LABELS])) for _ in [0, *hops]]
        texts = [f"({name}:{label})" if label else f"({name})" for name, label in nodes]
        pattern = texts[0] + "".join(
            f"{hop}{text}" for hop, text in zip(hops, texts[1:], strict=True)
        )
        pinned, pin = rng.choice(nodes)[0], rng.choice(list(label_of))
        where, bound = rng.choice([("", {}), (f"WHERE {pinned}.id = {pin}", {pinned: pin})])

        paths = [(bound, key, ()) for key in label_of]
        for (name, label), hop in zip(nodes, [None, *hops], strict=True):
            paths = [
                (bound | {name: end}, end, walked)
                for bound, at, used in paths
                for end, walked in (hop.walks(edges, at, used) if hop else [(at, used)])
                if label in (None, label_of[end]) and bound.get(name, end) == end
            ]

        ends = f"{nodes[0][0]}.id AS first, {nodes[-1][0]}.id AS last"
        due = [(bound[nodes[0][0]], end, used) for bound, end, used in paths]
        query = (
            f"MATCH p = {pattern} {where} RETURN {ends}, [r IN relationships(p) | r.eid] AS used"
        )
        rows = engine.execute(query).to_pylist()
        assert Counter((r["first"], r["last"], tuple(r["used"])) for r in rows) == Counter(due), (
            query
        )
        query = f"MATCH {pattern} {where} RETURN {ends}"
        rows = engine.execute(query).to_pylist()
        assert Counter((r["first"], r["last"]) for r in rows) == Counter(d[:2] for d in due), query
        query = f"MATCH {pattern} {where} RETURN {nodes[0][0]}.id, count(*)"
        counts = dict(rows_of(engine.execute(query)))
        assert counts == Counter(first for first, *_ in due), query
        query = f"MATCH {pattern} {where} RETURN count(*)"
        assert rows_of(engine.execute(query)) == [[len(due)]], query
