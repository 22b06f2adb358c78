"""The labels and edge types of a media graph."""

from collections.abc import Mapping
from typing import Any

from lance_mmkg.query.config import GraphConfig, NodeMapping, RelationshipMapping
from lance_mmkg.query.engine import CypherEngine, Embedder


def _label(name: str, table: str, *types: str) -> NodeMapping:
    return NodeMapping(name, table, "id", ("type", list(types)) if types else None)


def _edge(name: str, table: str, target: str, *types: str) -> RelationshipMapping:
    only = ("type", list(types or [name]))
    return RelationshipMapping(name, table, "source_id", "target_id", "Media", target, only)


MEDIA_CONFIG = GraphConfig(
    nodes=(
        _label("Frame", "MediaNodes", "IMAGE"),
        _label("Image", "MediaNodes", "IMAGE"),
        _label("Clip", "MediaNodes", "VIDEO_CLIP"),
        _label("VideoClip", "MediaNodes", "VIDEO_CLIP"),
        _label("AudioSegment", "MediaNodes", "AUDIO_SEGMENT"),
        _label("Media", "MediaNodes"),
        _label("Person", "Entities", "PERSON"),
        _label("Object", "Entities", "OBJECT"),
        _label("Location", "Entities", "LOCATION"),
        _label("Entity", "Entities"),
        _label("Asset", "Assets"),
    ),
    relationships=(
        _edge("NEXT_SCENE", "TemporalEdges", "Media"),
        _edge("NEXT_FRAME", "TemporalEdges", "Media"),
        _edge("PART_OF", "TemporalEdges", "Media"),
        # After the stored types, since type(r) names the first that keeps a row.
        _edge("NEXT", "TemporalEdges", "Media", "NEXT_SCENE", "NEXT_FRAME"),
        _edge("CONTAINS", "SemanticEdges", "Entity"),
        _edge("APPEARS_IN", "SemanticEdges", "Entity"),
        _edge("MENTIONED", "SemanticEdges", "Entity"),
    ),
)


def media_engine(
    datasets: Mapping[str, Any],
    embedder: Embedder | None = None,
    previous: CypherEngine | None = None,
) -> CypherEngine:
    """An engine over one version of a media graph's tables. It reads no rows yet."""
    return CypherEngine(MEDIA_CONFIG, datasets, embedder, previous=previous)
