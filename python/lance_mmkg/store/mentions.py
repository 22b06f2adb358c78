"""Forgetting the names that only removed words had given."""

import unicodedata
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.schema import EDGE_KEY, ENTITIES, SEMANTIC_EDGES, TAG_ORIGIN, schemas
from lance_mmkg.store.snapshot import Snapshot


def outdated_mentions(
    base: Snapshot, old: Mapping[str, str], new: Mapping[str, str | None], added: list[pa.Table]
) -> pa.Table:
    """The edges, unless `added` again, to a name in a node's `old` text and not in its `new`."""
    columns = [*EDGE_KEY, "origin"]
    edges = _mentions(
        base.rows(SEMANTIC_EDGES, "source_id", pa.array(list(old), pa.string()), columns)
    )
    entities = base.rows(ENTITIES, "id", edges["target_id"], ["name"])
    names = dict(zip(entities["id"].to_pylist(), entities["name"].to_pylist(), strict=True))
    kept = {tuple(edge.values()) for rows in added for edge in rows.select(EDGE_KEY).to_pylist()}

    def is_outdated(node: str, entity: str) -> bool:
        name = _folded(names[entity])
        was_said, is_said = name in _folded(old[node]), name in _folded(new[node] or "")
        return was_said and not is_said and (node, entity, "MENTIONED") not in kept

    ends = (edges[column].to_pylist() for column in ("source_id", "target_id"))
    return edges.filter(pa.array(map(is_outdated, *ends), pa.bool_()))


def orphaned_entities(base: Snapshot, removed: pa.Table, wanted: Sequence[Keys] = ()) -> pa.Table:
    """The entities that the `removed` edges mention, and nothing else tells of.

    One with a value in a column of the user's own is known from there. So are those `wanted`.
    """
    ids = _mentions(removed)["target_id"].unique()
    if len(ids):
        edges = base.table(SEMANTIC_EDGES).to_table(["target_id"], with_row_address=True)
        left = edges["target_id"].filter(pc.invert(pc.is_in(edges[ADDRESS], removed[ADDRESS])))
        for known in (left, *wanted):
            ids = ids.filter(pc.invert(pc.is_in(ids, known)))
    own = [c for c in base.table(ENTITIES).schema.names if c not in schemas(1)[ENTITIES].names]
    entities = base.rows(ENTITIES, "id", ids, own)
    for column in own:
        entities = entities.filter(pc.is_null(entities[column]))
    return entities


def _mentions(edges: pa.Table) -> pa.Table:
    """The edges that were read from words. A tag on speech is `MENTIONED` too, but a user's own."""
    mentioned = edges.filter(pc.equal(edges["type"].cast(pa.string()), "MENTIONED"))
    return mentioned.filter(pc.not_equal(mentioned["origin"].fill_null(""), TAG_ORIGIN))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
