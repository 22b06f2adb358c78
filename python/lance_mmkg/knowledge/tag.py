"""Naming a person, object or place on media."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.knowledge.entities import EntityLinks, clean_name, shown_edge
from lance_mmkg.store import ENTITIES, GraphStore
from lance_mmkg.store.ids import Id, as_ids, is_named
from lance_mmkg.store.schema import TAG_ORIGIN

_DEFAULT_THRESHOLD = 0.8
_ENTITY_TYPES = ("PERSON", "OBJECT", "LOCATION")
_LONGEST_NAME = 200


@dataclass(frozen=True)
class TagReport:
    """The entity, and the nodes that are linked to it, now or already."""

    entity_id: str
    name: str
    type: str
    node_ids: tuple[str, ...]


class _Match(NamedTuple):
    id: str
    type: str
    confidence: float = 1.0


def tag(
    graph: GraphStore,
    name: str,
    type: str,
    node_ids: Sequence[Id] | None,
    video_id: Id | None,
    start: float | None,
    end: float | None,
    like: bytes | Path | None,
    threshold: float | None,
) -> TagReport:
    """Link the chosen nodes, and the clips of the chosen frames, to a named entity."""
    name, type = clean_name(name), type.upper()
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InvalidInputError(f"a name needs 1 to {_LONGEST_NAME} characters")
    if type not in _ENTITY_TYPES:
        raise InvalidInputError(f"the type is {type!r}; expected {', '.join(_ENTITY_TYPES)}")
    if (node_ids is None) == (video_id is None and like is None):
        raise InvalidInputError("say what to tag: either nodes, or a video or an example picture")
    if video_id is None and (start, end) != (None, None):
        raise InvalidInputError("a time range needs the video that it is in")
    if like is None and threshold is not None:
        raise InvalidInputError("a threshold needs an example picture")
    threshold = _DEFAULT_THRESHOLD if threshold is None else threshold

    graph.refresh()
    base = graph.snapshot()
    if node_ids is not None:
        matches = _by_id(base, node_ids)
    else:
        scope = _Scope.of(base, video_id, start, end)
        matches = _within(base, scope) if like is None else _alike(base, scope, like, threshold)
    matches += _their_clips(base, matches)

    links = EntityLinks()
    entity_id = _stored_entity(base, type, name) or links.add_entity(type, name)
    for match in matches:
        edge_type = "MENTIONED" if match.type == "AUDIO_SEGMENT" else shown_edge(type)
        links.add_edge(match.id, entity_id, edge_type, match.confidence, TAG_ORIGIN)
    with graph.transaction() as transaction:
        transaction.link(*links.tables())
    return TagReport(entity_id, name, type, tuple(dict.fromkeys(match.id for match in matches)))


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
            parameters["start"] = _moment(start)
        if end is not None:
            conditions.append("n.start_time <= $end" if end == start else "n.start_time < $end")
            parameters["end"] = _moment(end)
        return cls(" AND ".join(conditions), parameters)


def _moment(seconds: float) -> Any:
    if not 0 <= seconds < 1e11:
        raise InvalidInputError(f"{seconds} is not a number of seconds into a video")
    return pa.scalar(round(seconds * 1e6), pa.timestamp("us")).as_py()


def _matches(graph: GraphStore, cypher: str, parameters: dict[str, Any]) -> list[_Match]:
    return [_Match(*row.values()) for row in graph.query(cypher, parameters).to_pylist()]


def _by_id(graph: GraphStore, given: Sequence[Id]) -> list[_Match]:
    if isinstance(given, str) or not (node_ids := as_ids(given)):
        raise InvalidInputError("give a list of at least one node id")
    cypher = "UNWIND $ids AS id MATCH (n:Media {id: id}) RETURN n.id, n.type"
    matches = _matches(graph, cypher, {"ids": node_ids})
    if unknown := set(node_ids) - {match.id for match in matches}:
        raise NotFoundError(f"no media node has the id {min(unknown)!r}")
    return matches


def _within(graph: GraphStore, scope: _Scope) -> list[_Match]:
    """The pictures in a range or, in a sound file, its segments."""
    cypher = f"MATCH (n:Media) WHERE {scope.condition} RETURN n.id, n.type ORDER BY n.start_time"
    matches = _matches(graph, cypher, scope.parameters)
    if not matches:
        raise NotFoundError("the video has nothing in that time range")
    return [match for match in matches if match.type != "AUDIO_SEGMENT"] or matches


def _alike(graph: GraphStore, scope: _Scope, like: bytes | Path, threshold: float) -> list[_Match]:
    if not -1 <= threshold <= 1:
        raise InvalidInputError(f"the threshold is {threshold}; a cosine is between -1 and 1")
    if isinstance(like, str):
        raise InvalidInputError("give the example picture as bytes or a pathlib.Path")
    example = like.read_bytes() if isinstance(like, Path) else like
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


def _their_clips(graph: GraphStore, matches: Sequence[_Match]) -> list[_Match]:
    confidence = {match.id: match.confidence for match in matches if match.type == "IMAGE"}
    if not confidence:
        return []
    cypher = "UNWIND $ids AS id MATCH (f:Frame {id: id})-[:PART_OF]->(c:Clip) RETURN c.id, f.id"
    rows = graph.query(cypher, {"ids": list(confidence)}).to_pylist()
    return [_Match(row["c.id"], "VIDEO_CLIP", confidence[row["f.id"]]) for row in rows]


def _stored_entity(graph: GraphStore, entity_type: str, name: str) -> str | None:
    """An entity of this name, whatever id its author gave it."""
    entities = graph.table(ENTITIES).to_table(["id", "type", "name"])
    same = pc.and_(pc.equal(entities["type"], entity_type), is_named(entities["name"], name))
    return min(entities["id"].filter(same).to_pylist(), default=None)
