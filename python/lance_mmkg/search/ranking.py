"""Nodes in order of how well they match a query: by their pictures, and by their text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from lance_mmkg.search import relevance
from lance_mmkg.search.passages import Passages
from lance_mmkg.search.timeline import NEIGHBOURS, Timeline
from lance_mmkg.search.wording import Wording
from lance_mmkg.store import GraphStore

_FIRST_PAGE = 256
_RETURN_COSINES = "RETURN n.id AS id, vector.similarity(n.embedding, $vector) AS cosine"


class Hit(NamedTuple):
    log_odds: float
    id: str


@dataclass(frozen=True)
class Scope:
    """What a search may return. It applies before any ranking."""

    visual: bool
    audio: bool
    asset_ids: Sequence[str] | None


class Ranking(Protocol):
    """One way of matching a query."""

    def __iter__(self) -> Iterator[Hit]:
        """Every node in scope, best first."""

    def around(self, timeline: Timeline) -> Iterator[Hit]:
        """The hits among a timeline's nodes."""


@dataclass(frozen=True)
class PictureRanking:
    """Frames and clips, by the cosine of their embeddings with a vector."""

    graph: GraphStore
    scope: Scope
    vector: np.ndarray
    scale: relevance.Scale

    def __iter__(self) -> Iterator[Hit]:
        within = "" if self.scope.asset_ids is None else "AND n.asset_id IN $assets"
        best = f"""
            MATCH (n:Media) WHERE NOT n:AudioSegment {within} {_RETURN_COSINES}
            ORDER BY cosine DESC LIMIT $limit"""
        parameters = {"vector": self.vector, "assets": self.scope.asset_ids}
        seen: set[Hit] = set()
        limit = _FIRST_PAGE
        while True:
            page = list(self._hits(self.graph.query(best, {**parameters, "limit": limit})))
            yield from (hit for hit in page if hit not in seen)
            if len(page) < limit:
                return
            seen, limit = set(page), limit * 8

    def around(self, timeline: Timeline) -> Iterator[Hit]:
        neighbours = f"{NEIGHBOURS} WITH n WHERE NOT n:AudioSegment {_RETURN_COSINES}"
        parameters = {"id": timeline.hit.id, "vector": self.vector}
        return self._hits(self.graph.query(neighbours, parameters))

    def _hits(self, rows: pa.Table) -> Iterator[Hit]:
        for row in rows.drop_null().to_pylist():
            yield Hit(self.scale(row["cosine"]), row["id"])


class TextRanking:
    """Speech, captions and appended text, by meaning and by exact words."""

    def __init__(self, passages: Passages, scope: Scope, wording: Wording) -> None:
        self._passages = passages
        self._allowed = np.where(passages.is_speech, scope.audio, scope.visual)
        if scope.asset_ids is not None:
            self._allowed &= passages.within(scope.asset_ids)
        unasked = np.where(passages.is_speech, wording.asks_for_pictures, wording.asks_for_speech)
        self._log_odds = passages.log_odds(wording.topic) + unasked * relevance.WRONG_MODALITY

    def __iter__(self) -> Iterator[Hit]:
        rows = np.flatnonzero(self._allowed)
        return self._hits(rows[np.argsort(-self._log_odds[rows], kind="stable")])

    def around(self, timeline: Timeline) -> Iterator[Hit]:
        return self._hits(self._passages.rows_of([node.id for node in timeline.nodes]))

    def _hits(self, rows: np.ndarray) -> Iterator[Hit]:
        return (Hit(float(self._log_odds[row]), self._passages.ids[row].as_py()) for row in rows)
