"""The tables of a graph and the rules that tie them together."""

from typing import Final

import pyarrow as pa

MEDIA = "MediaNodes"
TEMPORAL_EDGES = "TemporalEdges"
SEMANTIC_EDGES = "SemanticEdges"
ENTITIES = "Entities"
ASSETS = "Assets"
TEXT_VECTORS = "TextVectors"

TABLES = (MEDIA, TEMPORAL_EDGES, SEMANTIC_EDGES, ENTITIES, ASSETS, TEXT_VECTORS)

# The last file format that keeps each payload as one plain run of bytes, which can be mapped.
FILE_FORMAT: Final = "2.1"

TEXT_VECTOR_DIM = 384

TYPES = {
    MEDIA: ("IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT"),
    TEMPORAL_EDGES: ("NEXT_SCENE", "NEXT_FRAME", "PART_OF"),
    SEMANTIC_EDGES: ("CONTAINS", "APPEARS_IN", "MENTIONED"),
    ENTITIES: ("PERSON", "OBJECT", "LOCATION"),
}

TAG_ORIGIN = "tag"
"""The `origin` of an edge that a user made with `tag`."""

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

# (table, column, the table whose `id` it names).
REFERENCES = (
    (TEMPORAL_EDGES, "source_id", MEDIA),
    (TEMPORAL_EDGES, "target_id", MEDIA),
    (SEMANTIC_EDGES, "source_id", MEDIA),
    (SEMANTIC_EDGES, "target_id", ENTITIES),
    (TEXT_VECTORS, "node_id", MEDIA),
)


def key_columns(table: str) -> list[str]:
    """The columns that a commit checks against the rest of the graph."""
    if table in (TEMPORAL_EDGES, SEMANTIC_EDGES):
        return list(EDGE_KEY)
    return [column for owner, column in UNIQUE if owner == table]


def schemas(embedding_dim: int) -> dict[str, pa.Schema]:
    """The schema that each table starts with."""
    text = pa.string()
    kind = ("type", pa.dictionary(pa.int8(), text))
    edge = [("source_id", text), ("target_id", text), kind]
    fields = {
        MEDIA: [
            ("id", text),
            kind,
            pa.field("blob_data", pa.large_binary(), metadata={"lance-encoding:blob": "true"}),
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
    return {name: pa.schema(columns) for name, columns in fields.items()}
