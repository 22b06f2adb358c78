"""Nodes in order of how well they match a query, by one of the engine's kinds of evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from lance_mmkg.search.timeline import NEIGHBOURS, Timeline
from lance_mmkg.store import GraphStore

_FIRST_PAGE = 64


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

    @property
    def condition(self) -> str:
        """In Cypher, on the node `n`, with the parameters `assets` and `nodes`."""
        conditions = {
            "n:AudioSegment": not self.visual,
            "NOT n:AudioSegment": not self.audio,
            "n.asset_id IN $assets": self.asset_ids is not None,
            "n.id IN $nodes": self.node_ids is not None,
        }
        return " AND ".join(text for text, applies in conditions.items() if applies) or "true"


@dataclass(frozen=True)
class Ranking:
    """One way of matching a query."""

    graph: GraphStore
    scope: Scope
    evidence: Literal["visual_evidence", "text_evidence"]
    query: str | bytes

    def __iter__(self) -> Iterator[Hit]:
        """Every node in scope that has such evidence, best first."""
        best = f"""
            MATCH (n:Media) WHERE {self.scope.condition}
            WITH n, {self.evidence}(n, $query) AS log_odds ORDER BY log_odds DESC LIMIT $limit
            RETURN log_odds, n.id"""
        seen: set[Hit] = set()
        limit = _FIRST_PAGE
        while True:
            page = self._hits(best, limit=limit)
            yield from (hit for hit in page if hit not in seen)
            if len(page) < limit:
                return
            seen, limit = {*seen, *page}, limit * 8

    def around(self, timeline: Timeline) -> list[Hit]:
        """The hits among a timeline's nodes."""
        near = f"{NEIGHBOURS} WITH n WHERE {self.scope.condition}"
        return self._hits(f"{near} RETURN {self.evidence}(n, $query), n.id", id=timeline.hit.id)

    def _hits(self, cypher: str, **parameters: Any) -> list[Hit]:
        scope = {"assets": self.scope.asset_ids, "nodes": self.scope.node_ids}
        used = {name: value for name, value in scope.items() if value is not None}
        rows = self.graph.query(cypher, {"query": self.query, **used, **parameters})
        hits = map(Hit, rows[0].to_pylist(), rows[1].to_pylist())
        return [hit for hit in hits if hit.log_odds is not None]
