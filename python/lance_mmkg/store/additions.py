"""The step that adds rows and sets texts, and the checks that admit them to a version."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from lance import FragmentMetadata, LanceDataset

from lance_mmkg.errors import InvalidInputError, NotFoundError, StoreError
from lance_mmkg.query.media_types import MediaTypes
from lance_mmkg.store.checksums import fragment_files
from lance_mmkg.store.columns import Columns
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import Edits, write_rows
from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.mentions import forget_texts
from lance_mmkg.store.references import Reference, has_type, is_absent, references
from lance_mmkg.store.rows import first_true, key_tuples, repeats
from lance_mmkg.store.schema import (
    ASSETS,
    ENTITIES,
    MEDIA,
    SEMANTIC_EDGES,
    TEXT_VECTORS,
    UNIQUE,
    is_built_in,
    key_columns,
)
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.updates import Update

_DROPPED_FIELD = -2
"""What Lance puts for a field id when a file's column is no longer in use."""


class DuplicateAssetError(InvalidInputError):
    """The graph already holds this content, as the asset `asset_id`."""

    asset_id: str


@dataclass
class Additions:
    """Consecutive calls of `append`, `link` and `set_text`, whose order does not matter."""

    fragments: dict[str, list[FragmentMetadata]] = field(default_factory=dict)
    columns: dict[str, Columns] = field(default_factory=dict)
    """What `fragments` were written against."""
    keys: dict[str, list[pa.Table]] = field(default_factory=dict)
    """The key columns and the types of the rows in `fragments`."""
    late_values: dict[str, Update] = field(default_factory=dict)
    """Those rows' values for the built-in columns that their table has yet to get."""
    links: dict[str, list[pa.Table]] = field(default_factory=dict)
    """Rows to add unless they exist, which is known only at the commit."""
    texts: dict[str, str | None] = field(default_factory=dict)

    def new_rows(self, name: str) -> list[pa.Table]:
        return [*self.keys.get(name, ()), *self.links.get(name, ())]

    def apply(self, draft: Draft, later: Sequence["Additions"] = ()) -> None:
        """An edge may name a node that one of the `later` steps adds."""
        edits = Edits(draft)
        base = edits.base
        appended = {name: pa.concat_tables(parts) for name, parts in self.keys.items()}
        linked = {name: _fitted(parts, base.table(name)) for name, parts in self.links.items()}
        _check_unique(base, appended)
        for name, rows in (*appended.items(), *linked.items()):
            _check_types(edits.types, name, rows)
            for reference in references(edits.types):
                if reference.table == name:
                    _check_reference(base, reference, rows, [self, *later])
        for name in self.fragments:
            edits[name].added += self._fitted_fragments(base, name)
        self._set_texts(edits)
        if TEXT_VECTORS in appended:
            outdated = base.rows(TEXT_VECTORS, "node_id", appended[TEXT_VECTORS]["node_id"])
            edits[TEXT_VECTORS].delete(outdated[ADDRESS])
        for name, rows in linked.items():
            unseen = _unseen(base, name, rows, appended.get(name))
            edits[name].added += write_rows(base, name, unseen)
        edits.apply()
        for update in self.late_values.values():
            update.apply(draft)

    def _fitted_fragments(self, base: Snapshot, name: str) -> list[FragmentMetadata]:
        """A table's new fragments, less any column of the user's that was dropped meanwhile."""
        fragments, then, now = (
            self.fragments[name],
            self.columns[name],
            Columns.of(base.table(name)),
        )
        if not all(map(base.location.files(name).contains, fragment_files(fragments))):
            raise StoreError(f"compact took the rows staged for {name} for abandoned; stage again")
        if then == now:
            return fragments
        gone = dict(then.fields.items() - now.fields.items())
        if any(is_built_in(name, column) for column in gone.values()):
            raise StoreError(f"a column of {name} was replaced after these rows were written")
        fragments = deepcopy(fragments)
        for file in (file for fragment in fragments for file in fragment.files):
            file.fields = [_DROPPED_FIELD if id_ in gone else id_ for id_ in file.fields]
        return fragments

    def _set_texts(self, edits: Edits) -> None:
        if not self.texts:
            return
        stored = edits.base.rows(MEDIA, "id", pa.array(self.texts.keys()), ["text"])
        old: dict[str, str | None] = dict(key_tuples(stored, ["id", "text"]))
        if unknown := self.texts.keys() - old.keys():
            raise NotFoundError(f"no media node has the id {min(unknown)!r}")
        stored = stored.filter([self.texts[id_] != text for id_, text in old.items()])
        changed = stored["id"].to_pylist()
        edits[MEDIA].set_column(stored[ADDRESS], "text", [self.texts[id_] for id_ in changed])
        replaced = {id_: (old[id_], self.texts[id_]) for id_ in changed}
        forget_texts(edits, replaced, self.new_rows(SEMANTIC_EDGES), self.new_rows(ENTITIES))


def _fitted(parts: list[pa.Table], table: LanceDataset) -> pa.Table:
    """Rows without the columns that their table has lost since they were given."""
    rows, kept = pa.concat_tables(parts), {(field.name, field.type) for field in table.schema}
    return rows.select([field.name for field in rows.schema if (field.name, field.type) in kept])


def _check_unique(base: Snapshot, appended: dict[str, pa.Table]) -> None:
    for name, column in UNIQUE:
        if name not in appended:
            continue
        values = appended[name][column]
        if (row := first_true(repeats(values))) is not None:
            first = pc.index(values, values[row])
            raise _refusal(name, row, column, values, f"repeats row {first}")
        if name == TEXT_VECTORS:
            continue  # A node's new sentence vector replaces its old one.
        stored = base.rows(name, column, values, ["id"])
        if (row := first_true(pc.is_in(values, stored[column]))) is None:
            continue
        if (name, column) != (ASSETS, "content_hash"):
            raise _refusal(name, row, column, values, "is already in the graph")
        asset_id = stored.filter(pc.equal(stored[column], values[row]))["id"][0].as_py()
        error = DuplicateAssetError(f"{name} row {row}: its content is stored as {asset_id!r}")
        error.asset_id = asset_id
        raise error


def _check_types(types: MediaTypes, name: str, rows: pa.Table) -> None:
    """A restore may have taken a declaration back since the rows were given."""
    if name in (ENTITIES, SEMANTIC_EDGES):
        row = first_true(pc.invert(has_type(rows, types.of_table(name))))
        if row is not None:
            raise _refusal(name, row, "type", rows["type"], "is no longer declared")


def _check_reference(
    base: Snapshot, reference: Reference, rows: pa.Table, steps: list[Additions]
) -> None:
    column, label = reference.column, reference.label
    if not len(ids := reference.among(rows)[column]):
        return
    described = ["id", "type"] if label.types else ["id"]
    parts = [part.select(described) for step in steps for part in step.new_rows(label.table)]
    # A stored entity keeps its type whatever a linked row says, so it must come first.
    asked = ids if label.types or not parts else _without(ids, pa.concat_tables(parts)["id"])
    if not len(asked):
        return
    nodes = base.rows(label.table, "id", asked, described).select(described)
    if label.types:
        nodes = pa.concat_tables([nodes, *parts])
        nodes = nodes.filter(pc.invert(repeats(nodes["id"])))
    if len(wrong := _without(asked, reference.named_ids(nodes))):
        is_wrong = pc.equal(rows[column], wrong[0])
        if reference.types is not None:
            is_wrong = pc.and_(is_wrong, has_type(rows, reference.types))
        row = pc.index(is_wrong, True).as_py()
        needed = f", which {rows['type'][row].as_py()} needs" if label.types else ""
        raise _refusal(reference.table, row, column, rows[column], reference.problem + needed)


def _without(values: Keys, others: Keys) -> Keys:
    return values.filter(is_absent(values, others))


def _unseen(base: Snapshot, name: str, rows: pa.Table, appended: pa.Table | None) -> pa.Table:
    """The first of `rows` with each key that is neither stored nor being appended."""
    key = key_columns(name)
    seen = set(key_tuples(base.rows(name, key[0], rows[key[0]], key), key))
    seen.update(key_tuples(appended, key) if appended else ())
    is_new = []
    for row in key_tuples(rows, key):
        is_new.append(row not in seen)
        seen.add(row)
    return rows.filter(is_new)


def _refusal(name: str, row: int, column: str, values: Keys, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{name} row {row}: {column} {values[row].as_py()!r} {problem}")
