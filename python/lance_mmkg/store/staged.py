"""A transaction's written files and keys, and the checks that admit them to a version."""

from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance import FragmentMetadata

from lance_mmkg.errors import InvalidInputError, NotFoundError, StoreError
from lance_mmkg.store.checksums import columns_of, fragment_files
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import TableEdit, write_rows
from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.mentions import orphaned_entities, outdated_mentions
from lance_mmkg.store.model_names import with_models
from lance_mmkg.store.rows import first_true
from lance_mmkg.store.schema import (
    ASSETS,
    ENTITIES,
    MEDIA,
    REFERENCES,
    SEMANTIC_EDGES,
    TABLES,
    TEXT_VECTORS,
    UNIQUE,
    key_columns,
)
from lance_mmkg.store.snapshot import Snapshot

_EXPECTED_ROWS = 1000


class DuplicateAssetError(InvalidInputError):
    """The graph already holds this content, as the asset `asset_id`."""

    asset_id: str


@dataclass
class Staged:
    """Work that is written but not committed. It pickles small: it holds no payload or vector."""

    graph_id: str
    model: str | None = None
    text_model: str | None = None
    id: str = field(default_factory=lambda: uuid4().hex)
    fragments: dict[str, list[FragmentMetadata]] = field(default_factory=dict)
    keys: dict[str, list[pa.Table]] = field(default_factory=dict)
    """The key columns of the rows in `fragments`."""
    links: dict[str, list[pa.Table]] = field(default_factory=dict)
    """Rows to add unless they exist, which is known only at the commit."""
    texts: dict[str, str | None] = field(default_factory=dict)


def prepare(staged: Staged, draft: Draft) -> list[TableEdit]:
    """Check staged work against the draft's base, and give the edits that add it."""
    base = draft.base
    if staged.graph_id != base.record.graph_id:
        raise InvalidInputError("these rows were staged for another graph")
    text_model = staged.text_model if TEXT_VECTORS in staged.keys else None
    draft.record = with_models(base, staged.model, text_model)

    appended = {name: pa.concat_tables(parts) for name, parts in staged.keys.items()}
    linked = {name: pa.concat_tables(parts) for name, parts in staged.links.items()}
    _check_unique(base, appended)
    _check_references(base, appended, linked)
    _check_files(base, staged)

    edits = {name: TableEdit(base, name, list(staged.fragments.get(name, []))) for name in TABLES}
    old_texts = _set_texts(edits[MEDIA], staged.texts)
    if replaced := {id_: text for id_, text in old_texts.items() if text}:
        _forget_mentions(edits, replaced, staged)
    outdated = list(old_texts)
    if TEXT_VECTORS in appended:
        outdated += appended[TEXT_VECTORS]["node_id"].to_pylist()
    if outdated:
        edits[TEXT_VECTORS].delete(base.rows(TEXT_VECTORS, "node_id", pa.array(outdated))[ADDRESS])
    for name, rows in linked.items():
        edits[name].added += write_rows(base, name, _unseen(base, name, rows, appended.get(name)))
    for name, keys in appended.items():
        # Hashing more would slow this commit, for the sake of one that may never come.
        if keys.num_rows <= _EXPECTED_ROWS:
            base.expect(name, staged.fragments[name], keys)
    return list(edits.values())


def repeats(values: Keys) -> pa.Array:
    """Whether each value, unless null, also comes earlier."""
    first = pc.index_in(values, values, skip_nulls=True)
    return pc.not_equal(first, pa.array(np.arange(len(values), dtype=np.int32)))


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


def _check_references(
    base: Snapshot, appended: dict[str, pa.Table], linked: dict[str, pa.Table]
) -> None:
    for name, column, target in REFERENCES:
        for values in (rows[name][column] for rows in (appended, linked) if name in rows):
            missing = values
            for ids in (rows[target]["id"] for rows in (appended, linked) if target in rows):
                missing = _without(missing, ids)
            if len(missing):
                missing = _without(missing, base.rows(target, "id", missing)["id"])
            if len(missing):
                row = pc.index(values, missing[0]).as_py()
                raise _refusal(name, row, column, values, f"is not an id in {target}")


def _check_files(base: Snapshot, staged: Staged) -> None:
    for name, fragments in staged.fragments.items():
        written = {id_ for fragment in fragments for file in fragment.files for id_ in file.fields}
        if written - columns_of(base.table(name)).keys():
            raise StoreError(f"a column of {name} was replaced after these rows were written")
        if not all(map(base.location.files(name).contains, fragment_files(fragments))):
            raise StoreError(f"compact took the rows staged for {name} for abandoned; stage again")


def _set_texts(edit: TableEdit, texts: dict[str, str | None]) -> dict[str, str | None]:
    """Give, by id, the old text of the nodes whose text changes."""
    if not texts:
        return {}
    stored = edit.base.rows(MEDIA, "id", pa.array(texts.keys()), ["text"])
    old = dict(zip(stored["id"].to_pylist(), stored["text"].to_pylist(), strict=True))
    if unknown := texts.keys() - old.keys():
        raise NotFoundError(f"no media node has the id {min(unknown)!r}")
    stored = stored.filter([texts[id_] != text for id_, text in old.items()])
    changed = stored["id"].to_pylist()
    edit.set_column(stored[ADDRESS], "text", [texts[id_] for id_ in changed])
    return {id_: old[id_] for id_ in changed}


def _forget_mentions(edits: dict[str, TableEdit], replaced: dict[str, str], staged: Staged) -> None:
    base = edits[MEDIA].base
    new_edges, new_entities = (
        [*staged.keys.get(name, ()), *staged.links.get(name, ())]
        for name in (SEMANTIC_EDGES, ENTITIES)
    )
    edges = outdated_mentions(base, replaced, staged.texts, new_edges)
    wanted = [rows["target_id"] for rows in new_edges] + [rows["id"] for rows in new_entities]
    edits[SEMANTIC_EDGES].delete(edges[ADDRESS])
    edits[ENTITIES].delete(orphaned_entities(base, edges, wanted)[ADDRESS])


def _unseen(base: Snapshot, name: str, rows: pa.Table, appended: pa.Table | None) -> pa.Table:
    """The first of `rows` with each key that is neither stored nor being appended."""
    key = key_columns(name)

    def keys(table: pa.Table) -> list[tuple[str, ...]]:
        return list(zip(*(table[column].to_pylist() for column in key), strict=True))

    seen = set(keys(base.rows(name, key[0], rows[key[0]], key)))
    seen.update(keys(appended) if appended else ())
    is_new = []
    for row in keys(rows):
        is_new.append(row not in seen)
        seen.add(row)
    return rows.filter(is_new)


def _without(values: Keys, others: Keys) -> Keys:
    return values.filter(pc.invert(pc.is_in(values, others)))


def _refusal(name: str, row: int, column: str, values: Keys, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{name} row {row}: {column} {values[row].as_py()!r} {problem}")
