"""The entry point of search."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from lance_mmkg.errors import InvalidInputError, ModelError
from lance_mmkg.search.criteria import NO_PICTURE_MODEL, check_text
from lance_mmkg.search.merging import best_moments
from lance_mmkg.search.moment import Moment
from lance_mmkg.search.names import linked_media, resolve_entities
from lance_mmkg.search.ranking import Ranking, Scope
from lance_mmkg.search.screens import with_screen_text
from lance_mmkg.store import GraphStore
from lance_mmkg.store.ids import Id, as_ids

MAX_TOP_K = 1_000

Query: TypeAlias = str | bytes | PathLike[str]
"""Text, or a picture as a file's bytes or its `Path`."""

_ANY_TEXT = "MATCH (n:Media|ScreenText) WHERE n.text <> '' RETURN 1 LIMIT 1"


def search(
    graph: GraphStore,
    query: Query,
    top_k: int = 5,
    include_visual: bool = True,
    include_audio: bool = True,
    video_ids: Sequence[str] | None = None,
    entities: Sequence[Id] | None = None,
) -> list[Moment]:
    """The `top_k` moments that best match a text or a picture. See `MediaGraph.search`."""
    if not 1 <= top_k <= MAX_TOP_K:
        raise InvalidInputError(f"top_k is {top_k}; expected 1 to {MAX_TOP_K:,}")
    if not (include_visual or include_audio):
        raise InvalidInputError("there is nothing to search with both visual and audio left out")
    if isinstance(query, str):
        check_text(query)
    elif not include_visual:
        raise InvalidInputError("a picture can only be searched for among visual results")
    asked = Path(query).read_bytes() if isinstance(query, PathLike) else query
    graph = graph.snapshot()
    scope = Scope(include_visual, include_audio, resolve_videos(graph, video_ids))
    if entities is not None:
        linked = linked_media(graph.query, resolve_entities(graph.query, entities))
        scope = replace(scope, node_ids=with_screen_text(graph.query, linked["id"].to_pylist()))
    moments = list(best_moments(Ranking(graph, scope, asked), top_k))
    if not moments and include_visual and not graph.embedder and not graph.query(_ANY_TEXT):
        raise ModelError(NO_PICTURE_MODEL)
    return moments


def resolve_videos(graph: GraphStore, video_ids: Sequence[Id] | None) -> list[str] | None:
    """The asset ids that a filter names, by id or by file name."""
    if video_ids is None:
        return None
    wanted = as_ids(video_ids)
    # Appended nodes may have an asset id that has no row in Assets.
    in_use = "UNWIND $ids AS id WITH id WHERE EXISTS { MATCH (:Media {asset_id: id}) } RETURN id"
    known = set(graph.query(in_use, {"ids": wanted})["id"].to_pylist()) if wanted else set()
    return [video if video in known else graph.resolve_asset(video) for video in wanted]
