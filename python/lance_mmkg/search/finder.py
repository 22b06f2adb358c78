"""The entry points of search."""

from collections.abc import Iterator, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from lance_mmkg.errors import InvalidInputError, ModelError
from lance_mmkg.models.framing import unframed
from lance_mmkg.models.siglip_checkpoints import SIGLIP, SIGLIP_2
from lance_mmkg.search import relevance
from lance_mmkg.search.merging import best_moments
from lance_mmkg.search.moment import Moment
from lance_mmkg.search.passages import passages_of
from lance_mmkg.search.ranking import PictureRanking, Ranking, Scope, TextRanking
from lance_mmkg.search.wording import Wording, read_query
from lance_mmkg.store import GraphStore
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.store.reader import NamedEmbedder

MAX_QUERY_CHARS = 2_000
MAX_TOP_K = 1_000

Query: TypeAlias = str | bytes | PathLike[str]
"""Text, or a picture as a file's bytes or its `Path`."""

_NO_PICTURE_MODEL = (
    "this graph has no picture model to search it with; open it with embedder= set to the model "
    "that made its vectors"
)


def search(
    graph: GraphStore,
    query: Query,
    top_k: int = 5,
    include_visual: bool = True,
    include_audio: bool = True,
    video_ids: Sequence[str] | None = None,
) -> list[Moment]:
    """The `top_k` moments that best match a text or a picture. See `MediaGraph.search`."""
    if not 1 <= top_k <= MAX_TOP_K:
        raise InvalidInputError(f"top_k is {top_k}; expected 1 to {MAX_TOP_K:,}")
    if not (include_visual or include_audio):
        raise InvalidInputError("there is nothing to search with both visual and audio left out")
    graph = graph.snapshot()
    scope = Scope(include_visual, include_audio, resolve_videos(graph, video_ids))
    return list(islice(_moments(graph, query, scope), top_k))


def check_text(text: str) -> None:
    """Refuse a query or question that is blank, too long or not valid text."""
    if not text.strip():
        raise InvalidInputError("the query is empty")
    if len(text) > MAX_QUERY_CHARS:
        raise InvalidInputError(
            f"the query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"the query is not valid Unicode: {error.reason}") from None


def resolve_videos(graph: GraphStore, video_ids: Sequence[Id] | None) -> list[str] | None:
    """The asset ids that a filter names, by id or by file name."""
    if video_ids is None:
        return None
    wanted = as_ids(video_ids)
    # Appended nodes may have an asset id that has no row in Assets.
    in_use = "MATCH (n:Media) WHERE n.asset_id IN $ids RETURN DISTINCT n.asset_id AS id"
    known = set(graph.query(in_use, {"ids": wanted})["id"].to_pylist()) if wanted else set()
    return [video if video in known else graph.resolve_asset(video) for video in wanted]


def _moments(graph: GraphStore, query: Query, scope: Scope) -> Iterator[Moment]:
    if isinstance(query, str):
        check_text(query)
        rankings = _text_rankings(graph, query, scope)
    else:
        picture = Path(query).read_bytes() if isinstance(query, PathLike) else query
        rankings = [_picture_ranking(graph, picture, scope)]
    return iter(()) if scope.asset_ids == [] else best_moments(graph, rankings)


def _text_rankings(graph: GraphStore, text: str, scope: Scope) -> list[Ranking]:
    wording, passages = read_query(text), passages_of(graph)
    rankings: list[Ranking] = [TextRanking(passages, scope, wording)] if passages else []
    if scope.visual and graph.embedder is not None:
        vector, scale = _picture_query(graph, graph.embedder, wording)
        scale = scale.shifted(wording.asks_for_speech * relevance.WRONG_MODALITY)
        rankings.append(PictureRanking(graph, scope, vector, scale))
    elif scope.visual and not passages:
        raise ModelError(_NO_PICTURE_MODEL)
    return rankings


def _picture_query(
    graph: GraphStore, model: NamedEmbedder, wording: Wording
) -> tuple[np.ndarray, relevance.Scale]:
    """The vector to compare pictures with, and what its cosines mean."""

    def embed(text: str) -> np.ndarray:
        # Picture models learn from captions, which say "a red car" and seldom "the red car".
        return model.embed_texts([text.removeprefix("the ")])[0]

    if graph.embedding_model == SIGLIP_2.name:
        text = f"{wording.document} about {wording.topic}" if wording.document else wording.topic
        vector = unframed(SIGLIP_2.name, embed(text), keep_medium=wording.asks_for_medium)
        return vector, relevance.UNFRAMED_TEXT_TO_PICTURE.for_length(np.linalg.norm(vector).item())
    vector, scale = embed(wording.topic), relevance.TEXT_TO_PICTURE
    if graph.embedding_model == SIGLIP.name:
        return vector, scale
    baseline = graph.query(
        "MATCH (n:Frame) WITH n LIMIT 1000 RETURN avg(visual_similarity(n, $text)) AS cosine",
        {"text": relevance.NEUTRAL_TEXT},
    )["cosine"][0].as_py()
    return vector, relevance.Scale(scale.even + (baseline or 0), scale.slope)


def _picture_ranking(graph: GraphStore, picture: bytes, scope: Scope) -> Ranking:
    if not scope.visual:
        raise InvalidInputError("a picture can only be searched for among visual results")
    if graph.embedder is None:
        raise ModelError(_NO_PICTURE_MODEL)
    vector = graph.embedder.embed_images([picture])[0]
    if graph.embedding_model == SIGLIP_2.name:
        return PictureRanking(graph, scope, vector, relevance.PICTURE_TO_PICTURE)
    return PictureRanking(graph, scope, vector, relevance.PICTURE_TO_PICTURE_BY_OTHER_MODELS)
