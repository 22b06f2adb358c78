"""Linking media to the people, objects and places that it shows or mentions."""

import unicodedata
import uuid
from collections.abc import Sequence

import pyarrow as pa

_NAMESPACE = uuid.UUID("6f1d2c0e-5b7a-4c39-9a51-0d8e4b7f2a63")
_ENTITIES = pa.schema({"id": pa.string(), "type": pa.string(), "name": pa.string()})
_EDGES = pa.schema(
    {
        "source_id": pa.string(),
        "target_id": pa.string(),
        "type": pa.string(),
        "confidence": pa.float32(),
        "origin": pa.string(),
    }
)


def clean_name(name: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def entity_id(entity_type: str, name: str) -> str:
    """The same in every file and process, so "car" is one entity throughout a graph."""
    return str(uuid.uuid5(_NAMESPACE, f"{entity_type}:{name}"))


def shown_edge(entity_type: str) -> str:
    """The type of the edge from a picture to an entity that it shows."""
    return "APPEARS_IN" if entity_type == "PERSON" else "CONTAINS"


class EntityLinks:
    """Collects rows of `Entities` and `SemanticEdges`, each once, for `Transaction.link`."""

    def __init__(self) -> None:
        self._entities: dict[str, tuple[str, str]] = {}
        self._edges: dict[tuple[str, str, str], tuple[float, str]] = {}

    def add_entity(self, entity_type: str, name: str) -> str:
        """Add an entity and give its id."""
        key = entity_id(entity_type, name)
        self._entities[key] = (entity_type, name)
        return key

    def add_edge(
        self, source: str, target: str, edge_type: str, confidence: float, origin: str
    ) -> None:
        """Add an edge. Of repeats, the most confident is kept."""
        key, value = (source, target, edge_type), (confidence, origin)
        self._edges[key] = max(self._edges.get(key, value), value)

    def tables(self) -> tuple[pa.Table, pa.Table]:
        """The entities and the edges."""
        entities = [(key, *value) for key, value in self._entities.items()]
        edges = [(*key, *value) for key, value in self._edges.items()]
        return _table(entities, _ENTITIES), _table(edges, _EDGES)


def _table(rows: Sequence[tuple], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
