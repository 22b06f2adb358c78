"""Removing assets with their nodes and edges."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.ids import Id, as_ids, is_named
from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.mentions import orphaned_entities
from lance_mmkg.store.schema import ASSETS, ENTITIES, MEDIA, REFERENCES, SEMANTIC_EDGES, TABLES
from lance_mmkg.store.snapshot import Snapshot


def resolve_asset(base: Snapshot, given: Id) -> str:
    """The id of the asset with this id or name. Nodes may name an asset that has no row."""
    [id_or_name] = as_ids([given])
    key = pa.array([id_or_name], pa.string())
    if base.rows(ASSETS, "id", key).num_rows:
        return id_or_name
    named = _ids_named(base, id_or_name)
    if len(named) > 1:
        raise InvalidInputError(
            f"{len(named)} assets are named {id_or_name!r}; give one of the ids {', '.join(named)}"
        )
    if named:
        return named[0]
    in_use = base.table(MEDIA).to_table(["asset_id"])["asset_id"].unique()
    alike = in_use.filter(is_named(in_use, id_or_name)).to_pylist()
    if not alike:
        raise NotFoundError(f"no asset has the id or name {id_or_name!r}")
    return id_or_name if id_or_name in alike else alike[0]


def _ids_named(base: Snapshot, name: str) -> list[str]:
    if name.isascii():  # It has one spelling, which the index can find.
        return base.rows(ASSETS, "name", pa.array([name]), ["id"])["id"].to_pylist()
    ids, names = base.table(ASSETS).to_table(["id", "name"]).columns
    return (
        ids.filter(is_named(ids, name)).to_pylist() or ids.filter(is_named(names, name)).to_pylist()
    )


def remove_assets(draft: Draft, ids_or_names: Sequence[Id]) -> None:
    base = draft.base
    assets = pa.array([resolve_asset(base, asset) for asset in ids_or_names], pa.string())
    nodes = _matching(base, MEDIA, ["asset_id"], assets, "id")
    doomed = {MEDIA: nodes, ASSETS: base.rows(ASSETS, "id", assets)}
    for name in TABLES:
        if ends := [column for owner, column, to in REFERENCES if (owner, to) == (name, MEDIA)]:
            also = ["target_id", "type", "origin"] if name == SEMANTIC_EDGES else []
            doomed[name] = _matching(base, name, ends, nodes["id"], *also)
        elif name == ENTITIES:
            doomed[name] = orphaned_entities(base, doomed[SEMANTIC_EDGES])
        edit = TableEdit(base, name)
        edit.delete(doomed[name][ADDRESS])
        edit.apply(draft)


def _matching(base: Snapshot, name: str, columns: list[str], keys: Keys, *also: str) -> pa.Table:
    """The rows with one of `keys` in any of `columns`."""
    rows = base.table(name).to_table([*columns, *also], with_row_address=True)
    mask = pc.is_in(rows[columns[0]], keys)
    for column in columns[1:]:
        mask = pc.or_(mask, pc.is_in(rows[column], keys))
    return rows.filter(mask)
