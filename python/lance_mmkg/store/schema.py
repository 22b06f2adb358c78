"""The tables of a graph and the rules that tie them together."""

import re
from functools import lru_cache
from typing import Final

import pyarrow as pa

from lance_mmkg.query.media_types import ASSETS as ASSETS
from lance_mmkg.query.media_types import ENTITIES as ENTITIES
from lance_mmkg.query.media_types import MEDIA as MEDIA
from lance_mmkg.query.media_types import SEMANTIC_EDGES as SEMANTIC_EDGES
from lance_mmkg.query.media_types import TEMPORAL_EDGES as TEMPORAL_EDGES

TEXT_VECTORS = "TextVectors"

TABLES = (MEDIA, TEMPORAL_EDGES, SEMANTIC_EDGES, ENTITIES, ASSETS, TEXT_VECTORS)
NODE_TABLES = (ASSETS, MEDIA, ENTITIES)
EDGE_TABLES = (TEMPORAL_EDGES, SEMANTIC_EDGES)

# The last file format that keeps each payload as one plain run of bytes, which can be mapped.
FILE_FORMAT: Final = "2.1"

TEXT_VECTOR_DIM = 384

BLOB_METADATA = (b"lance-encoding:blob", b"true")

_ENRICHER_RUN = pa.struct([(name, pa.string()) for name in ("name", "model", "inputs")])

BOX = pa.struct([(name, pa.float32()) for name in ("x", "y", "width", "height")])

LATER_COLUMNS = {
    MEDIA: [pa.field("box", BOX), pa.field("confidence", pa.float32())],
    ASSETS: [
        pa.field("recorded_at", pa.timestamp("us", "UTC")),
        pa.field("enrichers", pa.list_(_ENRICHER_RUN)),
    ],
}
"""The built-in columns that format 1 lacks. A table reads them as null until a write adds them."""

TAG_ORIGIN = "tag"
"""The `origin` of an edge that a user made with `tag`."""

UNNAMED_PERSON = re.compile("(?:Face|Voice)(?P<number>[0-9]{1,18})")
"""The name of a person who was recognised, until a user gives another."""

EDGE_KEY = ("source_id", "target_id", "type")

REQUIRED = {
    MEDIA: ("id", "type", "start_time", "end_time"),
    TEMPORAL_EDGES: EDGE_KEY,
    SEMANTIC_EDGES: EDGE_KEY,
    ENTITIES: ("id", "type", "name"),
    ASSETS: ("id", "name"),
    TEXT_VECTORS: ("node_id", "text", "vector"),
}

# (table, column) whose values never repeat.
UNIQUE = (
    (ASSETS, "content_hash"),
    (ASSETS, "id"),
    (MEDIA, "id"),
    (ENTITIES, "id"),
    (TEXT_VECTORS, "node_id"),
)

# The columns that index files find rows by. Edges are found through their ends' nodes. A table
# comes before those whose files hold the numbers of its rows.
INDEXED_KEYS = {
    ASSETS: ["id", "name", "content_hash"],
    MEDIA: ["id", "asset_id"],
    ENTITIES: ["id"],
    TEXT_VECTORS: ["node_id"],
}

_TIER_COLUMNS = {
    MEDIA: ["type", "start_time", "end_time"],
    ENTITIES: ["type"],
    TEMPORAL_EDGES: list(EDGE_KEY),
    SEMANTIC_EDGES: list(EDGE_KEY),
}


def tier_columns(table: str) -> list[str]:
    """The columns that a table's tier files are made from."""
    return INDEXED_KEYS.get(table, []) + _TIER_COLUMNS.get(table, [])


def key_columns(table: str) -> list[str]:
    """The columns that a commit checks against the rest of the graph."""
    if table in EDGE_TABLES:
        return list(EDGE_KEY)
    return [column for owner, column in UNIQUE if owner == table]


def typed_key_columns(table: str) -> list[str]:
    """Those, and the type of a node, which decides what edges it may have."""
    return key_columns(table) + (["type"] if table in (MEDIA, ENTITIES) else [])


def row_key(table: str) -> list[str]:
    """The columns by which a user says which node or edge is meant."""
    return list(EDGE_KEY) if table in EDGE_TABLES else ["id"]


def missing_columns(table: str, schema: pa.Schema) -> list[pa.Field]:
    """The built-in columns that a table has yet to get. A user's own may hold such a name."""
    later = LATER_COLUMNS.get(table, [])
    taken = {name.lower() for name in schema.names} if later else set()
    return [field for field in later if field.name not in taken]


def is_built_in(table: str, field: pa.Field) -> bool:
    standard = schemas(1)[table]
    if standard.get_field_index(field.name) < 0:
        return False
    later = standard.field(field.name)
    return later not in LATER_COLUMNS.get(table, []) or later.type == field.type


def first_schema(table: str, embedding_dim: int) -> pa.Schema:
    """A new table's columns. Those of regions would slow every write of a graph that has none."""
    schema = schemas(embedding_dim)[table]
    return pa.schema([f for f in schema if table != MEDIA or f not in LATER_COLUMNS[MEDIA]])


def with_missing_columns(table: str, schema: pa.Schema) -> pa.Schema:
    """A table's columns as queries and writers see them."""
    return pa.schema([*schema, *missing_columns(table, schema)])


def own_columns(table: str, schema: pa.Schema) -> list[str]:
    """The columns that a user added."""
    return [field.name for field in schema if not is_built_in(table, field)]


@lru_cache(16)
def schemas(embedding_dim: int) -> dict[str, pa.Schema]:
    """The built-in columns of each table."""
    text = pa.string()
    kind = ("type", pa.dictionary(pa.int8(), text))
    edge = [("source_id", text), ("target_id", text), kind]
    fields = {
        MEDIA: [
            ("id", text),
            kind,
            pa.field("blob_data", pa.large_binary(), metadata=dict([BLOB_METADATA])),
            ("embedding", pa.list_(pa.float32(), embedding_dim)),
            ("start_time", pa.timestamp("us")),
            ("end_time", pa.timestamp("us")),
            ("metadata", pa.struct([("resolution", text), ("codec", text), ("source_url", text)])),
            ("asset_id", text),
            ("text", text),
            ("checksum", pa.int64()),
        ],
        TEMPORAL_EDGES: edge,
        SEMANTIC_EDGES: [*edge, ("confidence", pa.float32()), ("origin", text)],
        ENTITIES: [("id", text), kind, ("name", text)],
        ASSETS: [
            ("id", text),
            ("name", text),
            ("content_hash", text),
            ("duration", pa.float64()),
            ("kind", text),
            ("source_url", text),
            ("ingested_at", pa.timestamp("us", "UTC")),
        ],
        TEXT_VECTORS: [
            ("node_id", text),
            ("asset_id", text),
            ("text", text),
            ("vector", pa.list_(pa.float32(), TEXT_VECTOR_DIM)),
        ],
    }
    return {name: pa.schema([*fields[name], *LATER_COLUMNS.get(name, [])]) for name in fields}
