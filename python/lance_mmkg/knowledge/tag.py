"""Naming an entity on media, and taking the name off again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceDataset

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.knowledge.choosing import Choice, Match
from lance_mmkg.knowledge.entities import EntityLinks, clean_name, entity_id, shown_edge
from lance_mmkg.query.media_types import MediaTypes
from lance_mmkg.store import ENTITIES, MEDIA, SEMANTIC_EDGES, TEMPORAL_EDGES, GraphStore
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import Edits
from lance_mmkg.store.ids import Id, is_named
from lance_mmkg.store.keys import ADDRESS, Keys, joined
from lance_mmkg.store.references import has_type, is_absent
from lance_mmkg.store.regions import regions_only_of
from lance_mmkg.store.rows import key_tuples
from lance_mmkg.store.schema import EDGE_KEY, TAG_ORIGIN, UNNAMED_PERSON
from lance_mmkg.store.snapshot import Snapshot

_LONGEST_NAME = 200
_TAG_EDGES = ("APPEARS_IN", "CONTAINS", "MENTIONED", "DEPICTS", "SPOKEN_BY")


@dataclass(frozen=True)
class TagReport:
    """The entity, and the nodes that `tag` left linked to it, or that `untag` took it off."""

    entity_id: str
    name: str
    type: str
    node_ids: tuple[str, ...]


def tag(graph: GraphStore, types: MediaTypes, name: str, type: str, choice: Choice) -> TagReport:
    """Link the chosen nodes, and the clips of the chosen frames, to a named entity."""
    name, type, base = _checked_name(name), _checked_type(types, type), graph.snapshot()
    matches = choice.matches(base, by_face=type == "PERSON")
    if choice.node_ids is None:
        is_heard = type == "SOUND"
        matches = [m for m in matches if (m.type == "AUDIO_SEGMENT") == is_heard] or matches
    matches += _their_clips(base, matches)

    entities = _entities(base.table(ENTITIES))
    target, links = _id_for(entities, name, type), EntityLinks()
    # Within a video, the name goes on its frames alone.
    recognised = {match.person_id for match in matches if choice.video_id is None}
    names = key_tuples(entities, ["id", "name"]) if any(recognised) else []
    unnamed = [id_ for id_, own in names if id_ in recognised and UNNAMED_PERSON.fullmatch(own)]
    for match in matches:
        is_said = match.type == "AUDIO_SEGMENT" and type != "SOUND"
        edge_type = "MENTIONED" if is_said else shown_edge(type)
        links.add_edge(match.id, target, edge_type, match.confidence, TAG_ORIGIN)
    with graph.transaction() as transaction:
        transaction.link([{"id": target, "type": type, "name": name}], links.tables()[1])
        if set(unnamed) - {target}:
            transaction.merge(target, *unnamed)
    return TagReport(target, name, type, tuple(dict.fromkeys(match.id for match in matches)))


def name_person(graph: GraphStore, person: Id, name: str) -> str:
    """Give a person a name, or join them to the person who has it. Gives their id from then on."""
    name, base = _checked_name(name), graph.snapshot()
    id_, entities = base.resolve_entity(person), _entities(base.table(ENTITIES))
    [entity] = entities.filter(pc.equal(entities["id"], id_)).to_pylist()
    if entity["type"] != "PERSON":
        raise InvalidInputError(f"{entity['name']!r} has the type {entity['type']}, not PERSON")
    namesakes = _named(entities, name, "PERSON")["id"].to_pylist()
    # A name's own id is the one that subtitles and mentions of that name will link to.
    keeps_id = id_ in namesakes or not (namesakes or UNNAMED_PERSON.fullmatch(entity["name"]))
    target = id_ if keeps_id else _id_for(entities, name, "PERSON")
    with graph.transaction() as transaction:
        if keeps_id:
            transaction.update(ENTITIES, [{"id": id_, "name": name}])
        else:
            transaction.link([{"id": target, "type": "PERSON", "name": name}])
            transaction.merge(target, id_)
    return target


class Untagging:
    """The step that takes every entity of a name off the chosen nodes."""

    report: TagReport
    """What the last attempt at the commit did."""

    def __init__(self, graph: GraphStore, name: str, type: str | None, choice: Choice) -> None:
        self._name, self._type = _checked_name(name), type
        by_face = False
        if choice.like is not None:
            entities = self._entities(graph.table(ENTITIES), type and type.strip().upper())
            by_face = "PERSON" in entities["type"].to_pylist()
        matches = choice.matches(graph, by_face=by_face)
        self._ids = pa.array([match.id for match in matches], pa.string())
        self._is_by_id = choice.node_ids is not None

    def apply(self, draft: Draft) -> None:
        """Delete the edges, and fill in `report`."""
        edits = Edits(draft)
        base, type = edits.base, self._type and _checked_type(edits.types, self._type)
        entities = self._entities(base.table(ENTITIES), type)
        clips = _parts(base, "source_id", self._ids)["target_id"]
        edges = _tags(base, joined(self._ids, clips), entities["id"])
        if not self._is_by_id:
            # That the name is said there stays true, whoever is shown.
            is_read = pc.not_equal(edges["origin"].fill_null(""), TAG_ORIGIN)
            edges = edges.filter(pc.invert(pc.and_(has_type(edges, ["MENTIONED"]), is_read)))
        needed = self._still_shown(base, edges, entities["id"])
        ends = key_tuples(edges, ["source_id", "target_id"])
        edges = edges.filter(pa.array([each not in needed for each in ends], pa.bool_()))
        edits[SEMANTIC_EDGES].delete(edges[ADDRESS])
        regions = regions_only_of(base, self._ids)
        edits[SEMANTIC_EDGES].delete(_tags(base, regions, entities["id"])[ADDRESS])
        edits.apply()
        untagged = entities.filter(pc.is_in(entities["id"], edges["target_id"])) or entities
        id_, type = min(key_tuples(untagged, ["id", "type"]))
        self.report = TagReport(
            id_, self._name, type, tuple(edges["source_id"].unique().to_pylist())
        )

    def _entities(self, table: LanceDataset, type: str | None) -> pa.Table:
        if not (entities := _named(_entities(table), self._name, type)).num_rows:
            raise NotFoundError(f"no {type or 'entity'} is named {self._name!r}")
        return entities

    def _still_shown(self, base: Snapshot, lost: pa.Table, entities: Keys) -> set[tuple[str, str]]:
        """Each clip and entity that a frame which was not chosen still links."""
        clips = lost["source_id"]
        clips = clips.filter(is_absent(clips, self._ids)) if self._is_by_id else clips
        parts = _parts(base, "target_id", clips)
        parts = parts.filter(is_absent(parts["source_id"], self._ids))
        shown = _tags(base, parts["source_id"], entities)
        shown = shown.filter(pc.invert(has_type(shown, ["MENTIONED"])))
        clips_of = defaultdict(list)
        for frame, clip in key_tuples(parts, EDGE_KEY[:2]):
            clips_of[frame].append(clip)
        links = key_tuples(shown, EDGE_KEY[:2])
        return {(clip, entity) for frame, entity in links for clip in clips_of[frame]}


def _parts(base: Snapshot, end: str, ids: Keys) -> pa.Table:
    """The edges from frames to their clips that have one of `ids` at an end."""
    edges = base.rows(TEMPORAL_EDGES, end, ids, EDGE_KEY)
    edges = edges.filter(has_type(edges, ["PART_OF"]))
    sources = base.rows(MEDIA, "id", edges["source_id"], ["type"])
    return edges.filter(
        pc.is_in(edges["source_id"], sources["id"].filter(has_type(sources, ["IMAGE"])))
    )


def _tags(base: Snapshot, nodes: Keys, entities: Keys) -> pa.Table:
    """The edges that say that some nodes show or mention some entities."""
    edges = base.rows(SEMANTIC_EDGES, "source_id", nodes, [*EDGE_KEY, "origin"])
    return edges.filter(
        pc.and_(has_type(edges, _TAG_EDGES), pc.is_in(edges["target_id"], entities))
    )


def _checked_name(name: str) -> str:
    if not 0 < len(name := clean_name(name)) <= _LONGEST_NAME:
        raise InvalidInputError(f"a name needs 1 to {_LONGEST_NAME} characters")
    return name


def _checked_type(types: MediaTypes, type: str) -> str:
    if (type := type.strip().upper()) not in (known := types.of_table(ENTITIES)):
        raise InvalidInputError(
            f"the type is {type!r}; expected {', '.join(known)}, or declare it with add_types()"
        )
    return type


def _their_clips(graph: GraphStore, matches: Sequence[Match]) -> list[Match]:
    confidence = {match.id: match.confidence for match in matches if match.type == "IMAGE"}
    if not confidence:
        return []
    cypher = "UNWIND $ids AS id MATCH (f:Frame {id: id})-[:PART_OF]->(c:Clip) RETURN c.id, f.id"
    rows = graph.query(cypher, {"ids": list(confidence)}).to_pylist()
    return [Match(row["c.id"], "VIDEO_CLIP", confidence[row["f.id"]]) for row in rows]


def _entities(table: LanceDataset) -> pa.Table:
    return table.to_table(["id", "type", "name"])


def _named(entities: pa.Table, name: str, type: str | None) -> pa.Table:
    """The entities of a name, whatever ids their authors gave them."""
    named = entities.filter(is_named(entities["name"], name))
    return named.filter(has_type(named, [type])) if type else named


def _id_for(entities: pa.Table, name: str, type: str) -> str:
    """The id of the entity so named, or the name's own unless one that was renamed has that."""
    if stored := _named(entities, name, type)["id"].to_pylist():
        return min(stored)
    id_ = entity_id(type, name)
    while pc.index(entities["id"], id_).as_py() >= 0:
        id_ = entity_id(type, id_)
    return id_
