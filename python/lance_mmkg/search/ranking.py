"""Nodes in order of how well they match a query, by the engine's kinds of evidence."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import pyarrow as pa

from lance_mmkg.search.screens import has_screen_text
from lance_mmkg.search.timeline import Surroundings, surroundings
from lance_mmkg.store import GraphStore

# One moment can take dozens of frames, but only a few texts. Pages do not grow with `top_k`, since
# their sizes decide the order of ties.
_FIRST_PAGE = {"visual_evidence": 256, "text_evidence": 32}


class Hit(NamedTuple):
    log_odds: float
    id: str


@dataclass(frozen=True)
class Scope:
    """What a search may return. It applies before any ranking."""

    visual: bool
    audio: bool
    asset_ids: Sequence[str] | None = None
    node_ids: pa.ChunkedArray | None = None


class Ranking:
    """The nodes in scope, for a text or a picture."""

    def __init__(self, graph: GraphStore, scope: Scope, query: str | bytes) -> None:
        self.graph = graph
        self._parameters: dict[str, Any] = {"query": query}
        self._condition = "true"
        for name, column, values in (
            ("assets", "asset_id", scope.asset_ids),
            ("nodes", "id", scope.node_ids),
        ):
            if values is not None:
                self._parameters[name] = values
                self._condition += f" AND n.{column} IN ${name}"
        self.has_screen_text = scope.visual and has_screen_text(graph.query)
        pictures, screens = "Frame|Clip", "|ScreenText" * self.has_screen_text
        self._labels = {"visual_evidence": pictures} if scope.visual else {}
        if isinstance(query, str):
            with_sound = "Media" if scope.visual else "AudioSegment"
            self._labels["text_evidence"] = (with_sound if scope.audio else pictures) + screens
        self._at_hand: list[str] = []

    def __iter__(self) -> Iterator[Hit]:
        """Best first. A node comes once for each kind of evidence that it has."""
        return heapq.merge(*map(self._ranked, self._labels), key=lambda hit: -hit.log_odds)

    def surroundings(self, hit_ids: Sequence[str]) -> list[Surroundings]:
        """Those of some of its hits, with what `log_odds` reads."""
        values = [self._condition, *(f"{evidence}(n, $query)" for evidence in self._at_hand)]
        return surroundings(self.graph, hit_ids, values, **self._parameters)

    @staticmethod
    def log_odds(around: Surroundings) -> dict[str, float]:
        """By id, how well each of a hit's surroundings matches, if it is in scope."""
        return {
            node[0]: max([-inf, *[it for it in evidence if it is not None]])
            for node, (in_scope, *evidence) in zip(around.fields, around.values, strict=True)
            if in_scope
        }

    def _ranked(self, evidence: str) -> Iterator[Hit]:
        best = f"""
            MATCH (n:{self._labels[evidence]}) WHERE {self._condition}
            WITH n, {evidence}(n, $query) AS log_odds ORDER BY log_odds DESC LIMIT $limit
            WITH n, log_odds WHERE log_odds IS NOT NULL RETURN log_odds, n.id"""
        seen: set[Hit] = set()
        limit = _FIRST_PAGE[evidence]
        while True:
            rows = self.graph.query(best, {**self._parameters, "limit": limit})
            page = list(map(Hit, rows[0].to_pylist(), rows[1].to_pylist()))
            if page and not seen:
                self._at_hand.append(evidence)
            yield from (hit for hit in page if hit not in seen)
            if len(page) < limit:
                return
            seen, limit = {*seen, *page}, limit * 8
