"""Declared types, and a few entities and edges of them, beside the made-up asset a."""

import pyarrow as pa

EDGE_TYPES = {
    "WORKS_FOR": ("Person", "Company"),
    "KNOWS": ("Person", "Person"),
    "ABOUT": ("Asset", "Topic"),
}


def edge(source, kind, target, **values):
    return {"source_id": source, "type": kind, "target_id": target, **values}


def entity(id_, kind="PERSON", **values):
    return {"id": id_, "type": kind, "name": id_.title(), **values}


def add_company(graph):
    graph.add_columns("SemanticEdges", pa.field("since", pa.int32()))
    with graph.transaction() as writes:
        writes.add_types(["COMPANY", "TOPIC"], EDGE_TYPES)
        writes.append(
            entities=[
                *map(entity, ("ada", "ada-2", "bob")),
                entity("acme", "COMPANY"),
                entity("budget", "TOPIC"),
            ],
            semantic_edges=[
                edge("ada", "WORKS_FOR", "acme", since=2020),
                edge("ada-2", "KNOWS", "bob"),
                edge("a", "ABOUT", "budget"),
                edge("a-f1", "APPEARS_IN", "ada-2", confidence=0.5),
            ],
        )
    return graph


def rows(graph, cypher, **parameters):
    return sorted(
        (tuple(row.values()) for row in graph.query(cypher, parameters).to_pylist()), key=repr
    )


def edges_of(graph, id_):
    cypher = "MATCH (:Entity {id: $id})-[r]-() RETURN DISTINCT r.source_id, type(r), r.target_id"
    return rows(graph, cypher, id=id_)
