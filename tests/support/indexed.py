"""Comparing a graph's answers with those of an engine that indexes the same rows in memory."""

from pathlib import Path

import numpy as np
from lance_mmkg.query import media_engine
from lance_mmkg.store.schema import TABLES
from support.rows import DIM

QUERIES = [
    "MATCH (n:Media) RETURN n.id, n.type, n.asset_id, n.text, n.start_time, n.blob_data",
    "MATCH (n:Frame) WHERE n.id IN $ids RETURN n.id, n.asset_id, n.end_time, n.text, n.blob_data",
    "MATCH (n:Media {id: $id}) RETURN labels(n), size(n.blob_data)",
    "MATCH (n:Media {asset_id: $asset}) RETURN n.id",
    "MATCH (n:Media {text: 'Ada'}) RETURN n.id",
    "MATCH (n) RETURN count(n)",
    "MATCH (n:Clip) RETURN count(n)",
    "MATCH (a:Asset {id: $asset}) RETURN a.name",
    "MATCH (a)-[r]->(b) RETURN a.id, type(r), b.id, startNode(r).id, endNode(r).id",
    "MATCH (:Media)-[r:PART_OF]->(:Media) RETURN count(r)",
    "MATCH (a:Media)-[:NEXT]-(b)-[:NEXT]-(c) RETURN count(*)",
    "MATCH (a:Media)-[:NEXT_FRAME]->(b)-[:PART_OF]->(c)<-[:PART_OF]-(a) RETURN a.id, c.id",
    "MATCH (n:Frame {id: $id})<-[:NEXT_FRAME*1..5]-(m) RETURN m.id, m.blob_data",
    "MATCH (p:Person)<-[:MENTIONED]-(n) RETURN p.name, n.id",
    "MATCH (p:Entity)<-[:MENTIONED|APPEARS_IN]-(n:Media) RETURN p.id, count(n)",
    "MATCH (n:Media) WHERE NOT (n)-[:MENTIONED]->() RETURN count(n)",
    "MATCH (n:Media) WHERE n.id IN $ids RETURN n.id, [m IN temporal_window(n, seconds=2) | m.id]",
    "MATCH (n:Frame) RETURN n.id ORDER BY visual_similarity(n, $vector) DESC LIMIT 3",
    "MATCH (n:Media) WHERE vector.similarity(n.embedding, $vector) > 0.6 RETURN n.id",
]


def answers(query, asset):
    """Each query's rows, in an order that no plan changes."""
    parameters = {
        "asset": asset,
        "id": f"{asset}-f1",
        "ids": [f"{asset}-f0", f"{asset}-f2", "a-f1", "b-clip"],
        "vector": np.random.default_rng(list(asset.encode())).normal(size=DIM),
    }
    return {q: sorted(map(repr, query(q, parameters).to_pylist())) for q in QUERIES}


def true_answers(graph, asset):
    tables = {name: graph.table(name).to_table(blob_handling="all_binary") for name in TABLES}
    return answers(media_engine(tables).execute, asset)


def assert_true(graph, asset="a"):
    assert answers(graph.query, asset) == true_answers(graph, asset)


def pinned_files(graph, pattern="*"):
    """The side files of the handle's version whose names match."""
    pinned = graph._view.snapshot.record.side_files
    paths = (Path(graph.uri, f"{name}.lance", path) for name in pinned for path in pinned[name])
    return sorted(path for path in paths if path.match(f"_side/{pattern}"))
