"""A subquery with ORDER BY and LIMIT runs for many outer rows at once, and keeps them apart."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine
from support.small_graph import config_of

NODES = 3000


@pytest.fixture(scope="module")
def graph():
    """Node 7 has more edges than a batch holds, and many nodes have none."""
    random = np.random.default_rng(0)
    sources = np.concatenate([random.integers(NODES, size=5000), np.full(40_000, 7)])
    targets = random.integers(NODES, size=len(sources))
    tables = {
        "N": pa.table({"id": range(NODES)}),
        "TO": pa.table({"_src": sources, "_dst": targets}),
    }
    neighbours = defaultdict(list)
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        neighbours[source].append(target)
    return CypherEngine(config_of(["N"], ["TO"]), tables), neighbours


@pytest.mark.parametrize(("skip", "limit"), [(0, 0), (0, 1), (1, 2), (30, 35_000)])
@pytest.mark.parametrize(
    "subquery",
    [
        "RETURN a.id, COLLECT {{ MATCH (a)-->(b) RETURN b.id {order} }}",
        """OPTIONAL CALL (a) {{ MATCH (a)-->(b) WITH b {order} RETURN b.id + 0 * a.id AS id }}
           RETURN a.id, collect(id)""",
        "OPTIONAL CALL {{ WITH a MATCH (a)-->(b) RETURN b {order} }} RETURN a.id, collect(b.id)",
    ],
)
def test_each_outer_row_gets_its_own_first_rows(graph, subquery, skip, limit):
    engine, neighbours = graph
    order = f"ORDER BY b.id % 10 DESC, b.id SKIP {skip} LIMIT {limit}"
    query = "MATCH (a:N) " + subquery.format(order=order)
    assert "LimitEach" in engine.explain(query)
    ranked = (sorted(neighbours[node], key=lambda b: (-(b % 10), b)) for node in range(NODES))
    found = dict(zip(*engine.execute(query).to_pydict().values(), strict=True))
    assert found == {node: ids[skip:][:limit] for node, ids in enumerate(ranked)}
