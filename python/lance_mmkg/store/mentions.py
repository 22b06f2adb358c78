"""Forgetting what only removed words had given: their sentence vectors, and the names in them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.store.edits import Edits
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.payloads import read_columns
from lance_mmkg.store.references import has_type, is_absent, references
from lance_mmkg.store.rows import key_tuples
from lance_mmkg.store.schema import (
    EDGE_KEY,
    ENTITIES,
    SEMANTIC_EDGES,
    TAG_ORIGIN,
    TEXT_VECTORS,
    UNNAMED_PERSON,
    own_columns,
)
from lance_mmkg.store.snapshot import Snapshot

Replaced = Mapping[str, tuple[str | None, str | None]]
"""By a node's id, its old text and its new."""


def forget_texts(
    edits: Edits,
    replaced: Replaced,
    new_edges: Sequence[pa.Table] = (),
    new_entities: Sequence[pa.Table] = (),
) -> None:
    """Delete what was made from the old texts, but for the rows that are being added again."""
    base = edits.base
    vectors = base.rows(TEXT_VECTORS, "node_id", pa.array(list(replaced), pa.string()))
    edits[TEXT_VECTORS].delete(vectors[ADDRESS])
    edges = outdated_mentions(base, replaced)
    added = {key for rows in new_edges for key in key_tuples(rows, EDGE_KEY)} if edges else set()
    edges = edges.filter(
        pa.array([k not in added for k in key_tuples(edges, EDGE_KEY)], pa.bool_())
    )
    edits[SEMANTIC_EDGES].delete(edges[ADDRESS])
    forget_entities(edits, edges, new_edges, new_entities)


def outdated_mentions(base: Snapshot, replaced: Replaced) -> pa.Table:
    """The edges to a name that is in a node's old text, and not in its new."""
    ids = pa.array([id_ for id_, (old, _) in replaced.items() if old], pa.string())
    edges = _mentions(base.rows(SEMANTIC_EDGES, "source_id", ids, [*EDGE_KEY, "origin"]))
    entities = base.rows(ENTITIES, "id", edges["target_id"], ["name"])
    names: dict[str, str] = dict(key_tuples(entities, ["id", "name"]))

    def is_outdated(node: str, entity: str) -> bool:
        name, old, new = (_folded(text or "") for text in (names[entity], *replaced[node]))
        if name in old:
            return name not in new
        # After a merge or a new name, the text may have held only a part, such as a first name.
        return bool(_words(name) & _words(old)) and not _words(name) & _words(new)

    ends = key_tuples(edges, ["source_id", "target_id"])
    return edges.filter(pa.array([is_outdated(*each) for each in ends], pa.bool_()))


def forget_entities(
    edits: Edits,
    lost: pa.Table,
    new_edges: Sequence[pa.Table] = (),
    new_entities: Sequence[pa.Table] = (),
) -> None:
    """Delete the entities that the `lost` edges mention, and that nothing else tells of."""
    ids = _mentions(lost)["target_id"].unique()
    _forget_unlinked(edits, ids, new_edges, new_entities)


def forget_people(edits: Edits, lost: pa.Table) -> None:
    """Delete the unnamed people whose last faces or voices the `lost` edges linked."""
    ids = lost["target_id"].filter(has_type(lost, ["DEPICTS", "SPOKEN_BY"])).unique()
    people = key_tuples(edits.base.rows(ENTITIES, "id", ids, ["name"]), ["id", "name"])
    if unnamed := [id_ for id_, name in people if UNNAMED_PERSON.fullmatch(name)]:
        _forget_unlinked(edits, pa.array(unnamed))


def _forget_unlinked(
    edits: Edits,
    ids: pa.Array,
    new_edges: Sequence[pa.Table] = (),
    new_entities: Sequence[pa.Table] = (),
) -> None:
    """An entity with a value in a column of the user's own is known from there, and stays."""
    base = edits.base
    for rows in new_entities:
        ids = ids.filter(is_absent(ids, rows["id"]))
    for reference in references(edits.types):
        if reference.label.table == ENTITIES and len(ids):
            stored = base.rows(reference.table, reference.column, ids, ["type"])
            deleted = pa.array(edits[reference.table].deleted)
            left = stored.filter(is_absent(stored[ADDRESS], deleted))
            for edges in (left, *new_edges):
                ids = ids.filter(is_absent(ids, reference.among(edges)[reference.column]))
    own = own_columns(ENTITIES, base.table(ENTITIES).schema)
    entities = read_columns(base, ENTITIES, "id", ids, own)
    for column in own:
        entities = entities.filter(pc.is_null(entities[column]))
    edits[ENTITIES].delete(entities[ADDRESS])


def _mentions(edges: pa.Table) -> pa.Table:
    """The edges that were read from words. A tag on speech is `MENTIONED` too, but a user's own."""
    mentioned = edges.filter(has_type(edges, ["MENTIONED"]))
    return mentioned.filter(pc.not_equal(mentioned["origin"].fill_null(""), TAG_ORIGIN))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
