"""A media graph's tables, as the engine's labels and edge types."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from lance_mmkg.query.config import GraphConfig, NodeMapping, RelationshipMapping
from lance_mmkg.query.engine import CypherEngine, Embedder
from lance_mmkg.query.media_types import (
    BUILT_IN_TYPES,
    MEDIA,
    TABLE_LABELS,
    EdgeType,
    MediaTypes,
)
from lance_mmkg.query.search_models import SearchModels

# What ingest joins. The store takes these types between any media.
_USUAL_ENDS = {
    "NEXT_SCENE": (("Clip", "Clip"),),
    "NEXT_FRAME": (("Frame", "Frame"),),
    "PART_OF": (("Frame", "Clip"), ("AudioSegment", "Clip"), ("Region", "Frame")),
}


@lru_cache(64)
def media_config(types: MediaTypes) -> GraphConfig:
    """The labels and edge types of a graph that has these types."""

    def stored(edge: EdgeType) -> RelationshipMapping:
        # With whole tables for ends, one list of neighbours serves all the types between them.
        source, target = (
            TABLE_LABELS[types.labels[end].table] for end in (edge.source, edge.target)
        )
        ends = _USUAL_ENDS.get(edge.name, ((edge.source, edge.target),))
        only = ("type", [edge.name])
        return RelationshipMapping(
            edge.name, edge.table, "source_id", "target_id", source, target, only=only, ends=ends
        )

    nodes = tuple(
        NodeMapping(name, table, "id", ("type", list(kinds)) if kinds else None)
        for name, table, kinds in types.labels.values()
    )
    edges = {name: stored(edge) for name, edge in types.edges.items()}
    scenes, frames = edges["NEXT_SCENE"], edges["NEXT_FRAME"]
    # After the stored types, since type(r) names the first that keeps a row.
    either = scenes._replace(
        name="NEXT", only=("type", [scenes.name, frames.name]), ends=scenes.ends + frames.ends
    )
    owned = ("Media", "Asset"), ("Region", "Asset")
    in_asset = RelationshipMapping(
        "IN_ASSET", MEDIA, "id", "asset_id", "Media", "Asset", ends=owned, is_implied=True
    )
    return GraphConfig(nodes, (*edges.values(), either, in_asset), is_media=True)


def media_engine(
    datasets: Mapping[str, Any],
    embedder: Embedder | None = None,
    previous: CypherEngine | None = None,
    *,
    types: MediaTypes = BUILT_IN_TYPES,
    models: SearchModels | None = None,
) -> CypherEngine:
    """An engine over one version of a media graph's tables. It reads no rows yet."""
    return CypherEngine(media_config(types), datasets, embedder, previous=previous, models=models)
