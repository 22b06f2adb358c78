"""The step that makes several entities one."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import Edits, write_rows
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.references import has_type, naming, references
from lance_mmkg.store.rows import key_tuples
from lance_mmkg.store.schema import EDGE_KEY, ENTITIES, SEMANTIC_EDGES, TAG_ORIGIN, own_columns
from lance_mmkg.store.updates import find_rows


@dataclass(frozen=True)
class EntityMerge:
    kept: str
    absorbed: tuple[str, ...]

    def apply(self, draft: Draft) -> None:
        edits = Edits(draft)
        ids = pa.array([self.kept, *self.absorbed], pa.string())
        own = own_columns(ENTITIES, edits.base.table(ENTITIES).schema)
        entities = find_rows(edits.base, ENTITIES, pa.table({"id": ids}), ["type", *own])
        entities = entities.take(pc.index_in(ids, entities["id"]))
        (_, kept_type), *others = key_tuples(entities, ["id", "type"])
        for id_, kind in others:
            if kind != kept_type:
                raise InvalidInputError(
                    f"{self.kept!r} has the type {kept_type} and {id_!r} has {kind}; to merge "
                    "them, first give them one type with update"
                )
        self._move_edges(edits)
        gained = {c: entities[c].drop_null()[:1] for c in own if not entities[c][0].is_valid}
        if gained := {column: value for column, value in gained.items() if len(value)}:
            edits[ENTITIES].set_columns(pa.table({ADDRESS: entities[ADDRESS][:1], **gained}))
        edits[ENTITIES].delete(entities[ADDRESS][1:])
        edits.apply()

    def _move_edges(self, edits: Edits) -> None:
        """Index files hold an edge's ends, so one that moves is deleted and added again."""
        base, absorbed = edits.base, pa.array(self.absorbed, pa.string())
        schema = base.table(SEMANTIC_EDGES).schema
        moving = naming(base, edits.types, SEMANTIC_EDGES, ENTITIES, absorbed, *schema.names)
        moved = moving
        for reference in references(edits.types):
            column = reference.column
            if (reference.table, reference.label.table) == (SEMANTIC_EDGES, ENTITIES):
                is_named = pc.is_in(moved[column], absorbed)
                moves = pc.and_(is_named, has_type(moved, reference.types or ()))
                ends = pc.if_else(moves, self.kept, moved[column])
                moved = moved.set_column(moved.column_names.index(column), column, ends)
        met = find_rows(base, SEMANTIC_EDGES, moved, schema.names, must_exist=False)
        met = met.select(moved.column_names)
        edges = pa.concat_tables([met, moved])
        repeated = _repeats(edges, key_tuples(pa.concat_tables([met, moving]), EDGE_KEY))
        edits[SEMANTIC_EDGES].delete(moving[ADDRESS])
        edits[SEMANTIC_EDGES].delete(met[ADDRESS].filter(repeated[: len(met)]))
        added = moved.filter(pc.invert(repeated[len(met) :])).select(schema.names)
        edits[SEMANTIC_EDGES].added += write_rows(base, SEMANTIC_EDGES, added)


def _repeats(edges: pa.Table, old_keys: list[tuple[str, ...]]) -> pa.Array:
    """Which edges have come to say no more than another with the same ends and type does."""
    rows_by_key = defaultdict(list)
    for row, key in enumerate(key_tuples(edges, EDGE_KEY)):
        rows_by_key[key].append(row)
    own = [column for column in own_columns(SEMANTIC_EDGES, edges.schema) if column != ADDRESS]
    values = edges.select(own).to_pylist() if own else [{}] * len(edges)
    known = [{c: value for c, value in row.items() if value is not None} for row in values]
    sources = key_tuples(edges, ["origin", "confidence"])

    def rank(row: int) -> tuple[int, bool, float]:
        origin, confidence = sources[row]
        return len(known[row]), origin == TAG_ORIGIN, -inf if confidence is None else confidence

    repeated = [False] * len(edges)
    for rows in rows_by_key.values():
        if len({old_keys[row] for row in rows}) == 1:
            continue
        kept: list[int] = []
        for row in sorted(rows, key=rank, reverse=True):
            repeated[row] = any(
                old_keys[other] != old_keys[row] and known[row].items() <= known[other].items()
                for other in kept
            )
            kept += [] if repeated[row] else [row]
    return pa.array(repeated, pa.bool_())
