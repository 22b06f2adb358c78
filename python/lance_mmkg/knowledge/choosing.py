"""Choosing the media that `tag` and `untag` work on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store import GraphStore
from lance_mmkg.store.ids import Id, as_ids

_DEFAULT_THRESHOLD = 0.8


class Match(NamedTuple):
    id: str
    type: str
    confidence: float = 1.0
    person_id: str | None = None
    """Whose face the graph has there, for a frame that was matched by face."""


class Choice(NamedTuple):
    """Some nodes; or a video, or a range of it; or the frames there that are like a picture."""

    node_ids: Sequence[Id] | None
    video_id: Id | None
    start: float | None
    end: float | None
    like: bytes | Path | None
    threshold: float | None

    def matches(self, graph: GraphStore, *, by_face: bool) -> list[Match]:
        """Raises `NotFoundError` if there is none. `by_face` says how a picture is compared."""
        if (self.node_ids is None) == (self.video_id is None and self.like is None):
            raise InvalidInputError(
                "say what to tag or untag: either nodes, or a video or an example picture"
            )
        if self.video_id is None and (self.start, self.end) != (None, None):
            raise InvalidInputError("a time range needs the video that it is in")
        if self.like is None and self.threshold is not None:
            raise InvalidInputError("a threshold needs an example picture")
        if self.node_ids is not None:
            return _by_id(graph, self.node_ids)
        scope = _Scope.of(graph, self.video_id, self.start, self.end)
        if self.like is None:
            return _within(graph, scope)
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise InvalidInputError(
                f"the threshold is {self.threshold}; a cosine is between -1 and 1"
            )
        if isinstance(self.like, str):
            raise InvalidInputError("give the example picture as bytes or a pathlib.Path")
        example = self.like.read_bytes() if isinstance(self.like, Path) else self.like
        return (_with_face if by_face else _alike)(graph, scope, example, self.threshold)


class _Scope(NamedTuple):
    """A Cypher condition on the node `n`, and its parameters."""

    condition: str
    parameters: dict[str, Any]

    @classmethod
    def of(
        cls, graph: GraphStore, video_id: Id | None, start: float | None, end: float | None
    ) -> "_Scope":
        if video_id is None:
            return cls("true", {})
        conditions = ["n.asset_id = $asset"]
        parameters: dict[str, Any] = {"asset": graph.resolve_asset(video_id)}
        if start is not None and end is not None and start > end:
            raise InvalidInputError(f"the range ends at {end:g} s, before its start at {start:g} s")
        # The range holds its start but not its end, so a range that is one clip tags no neighbour.
        if start is not None:
            conditions.append("(n.end_time > $start OR n.start_time >= $start)")
            parameters["start"] = _checked_seconds(start)
        if end is not None:
            conditions.append("n.start_time <= $end" if end == start else "n.start_time < $end")
            parameters["end"] = _checked_seconds(end)
        return cls(" AND ".join(conditions), parameters)


def _checked_seconds(seconds: float) -> float:
    if not 0 <= seconds < 1e11:
        raise InvalidInputError(f"{seconds} is not a number of seconds into a video")
    return float(seconds)


def _matches(graph: GraphStore, cypher: str, parameters: dict[str, Any]) -> list[Match]:
    return [Match(*row.values()) for row in graph.query(cypher, parameters).to_pylist()]


def _by_id(graph: GraphStore, given: Sequence[Id]) -> list[Match]:
    if isinstance(given, str) or not (node_ids := as_ids(given)):
        raise InvalidInputError("give a list of at least one node id")
    cypher = "UNWIND $ids AS id MATCH (n:Media {id: id}) RETURN n.id, n.type"
    matches = _matches(graph, cypher, {"ids": node_ids})
    if unknown := set(node_ids) - {match.id for match in matches}:
        raise NotFoundError(f"no media node has the id {min(unknown)!r}")
    return matches


def _within(graph: GraphStore, scope: _Scope) -> list[Match]:
    cypher = f"MATCH (n:Media) WHERE {scope.condition} RETURN n.id, n.type ORDER BY n.start_time"
    matches = _matches(graph, cypher, scope.parameters)
    if not matches:
        raise NotFoundError("the video has nothing in that time range")
    return matches


def _with_face(
    graph: GraphStore, scope: _Scope, example: bytes, threshold: float | None
) -> list[Match]:
    from lance_mmkg.people.lookalikes import sightings

    if not (found := sightings(graph, example, threshold, *scope)):
        raise NotFoundError("no frame shows the face in the example picture")
    return [Match(id_, "IMAGE", min(cosine, 1.0), person) for id_, cosine, person in found]


def _alike(graph: GraphStore, scope: _Scope, example: bytes, least: float | None) -> list[Match]:
    threshold = _DEFAULT_THRESHOLD if least is None else least
    frames = f"""
        MATCH (n:Frame) WHERE {scope.condition}
        WITH n, visual_similarity(n, $example) AS similarity WHERE similarity >= $least
        RETURN n.id, n.type, similarity ORDER BY similarity DESC"""
    parameters = scope.parameters | {"example": example}
    if matches := _matches(graph, frames, parameters | {"least": float(threshold)}):
        return [match._replace(confidence=min(match.confidence, 1.0)) for match in matches]
    nearest = _matches(graph, f"{frames} LIMIT 1", parameters | {"least": -1.0})
    best = f"; the nearest is at {nearest[0].confidence:.2f}" if nearest else ""
    raise NotFoundError(f"no picture reaches a similarity of {threshold:g} to the example{best}")
