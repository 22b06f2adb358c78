"""Nodes in order of how well they match a query, by the engine's kinds of evidence."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from lance_mmkg.search.screens import has_screen_text
from lance_mmkg.search.timeline import Surroundings, surroundings
from lance_mmkg.store import GraphStore

# One moment can take dozens of frames, but only a few texts.
_FIRST_PICTURES = 256
_SPARE_TEXTS = 6


class Hit(NamedTuple):
    log_odds: float
    id: str


@dataclass(frozen=True)
class Scope:
    """What a search may return. It applies before any ranking."""

    visual: bool
    audio: bool
    asset_ids: Sequence[str] | None = None
    node_ids: Sequence[str] | None = None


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

    def hits(self, moments: int) -> Iterator[Hit]:
        """Best first, for about so many moments. A node comes once for each kind of evidence."""
        pages = {"visual_evidence": _FIRST_PICTURES, "text_evidence": 2 * moments + _SPARE_TEXTS}
        ranked = [self._ranked(evidence, pages[evidence]) for evidence in self._labels]
        return heapq.merge(*ranked, key=attrgetter("log_odds"), reverse=True)

    def surroundings(self, hit_ids: Sequence[str]) -> list[Surroundings]:
        """Those of some of its hits, with what `reaching` reads."""
        values = [self._condition, *(f"{evidence}(n, $query)" for evidence in self._at_hand)]
        return surroundings(self.graph, hit_ids, values, **self._parameters)

    @staticmethod
    def reaching(around: Surroundings, log_odds: float) -> set[str]:
        """The ids of a hit's surroundings that are in scope, and match at least so well."""
        in_scope, *kinds = around.values
        return {
            node.id
            for evidence in kinds
            for node, counts, own in zip(around.nodes, in_scope, evidence, strict=True)
            if counts and own is not None and own >= log_odds
        }

    def _ranked(self, evidence: str, limit: int) -> Iterator[Hit]:
        # Of equal nodes the oldest comes first, so that each page begins with the one before.
        best = f"""
            MATCH (n:{self._labels[evidence]}) WHERE {self._condition}
            WITH n, {evidence}(n, $query) AS log_odds ORDER BY log_odds DESC, n LIMIT $limit
            WITH n, log_odds WHERE log_odds IS NOT NULL RETURN log_odds, n.id"""
        done = 0
        while True:
            rows = self.graph.query(best, {**self._parameters, "limit": limit})
            if rows.num_rows and not done:
                self._at_hand.append(evidence)
            yield from islice(map(Hit, rows[0].to_pylist(), rows[1].to_pylist()), done, None)
            if rows.num_rows < limit:
                return
            done, limit = limit, limit * 8
