"""Finding an asset or an entity by what a user calls it."""

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store.ids import Id, as_ids, is_named
from lance_mmkg.store.schema import ASSETS, ENTITIES, INDEXED_KEYS, MEDIA
from lance_mmkg.store.snapshot import Snapshot


def resolve_asset(base: Snapshot, given: Id) -> str:
    """The id of the asset with this id or name. Nodes may name an asset that has no row."""
    [id_or_name] = as_ids([given])
    if (found := _resolve(base, ASSETS, id_or_name)) is not None:
        return found
    in_use = base.table(MEDIA).to_table(["asset_id"])["asset_id"].unique()
    alike = in_use.filter(is_named(in_use, id_or_name)).to_pylist()
    if not alike:
        raise NotFoundError(f"no asset has the id or name {id_or_name!r}")
    return id_or_name if id_or_name in alike else alike[0]


def resolve_entity(base: Snapshot, given: Id) -> str:
    """The id of the entity with this id or name."""
    [id_or_name] = as_ids([given])
    if (found := _resolve(base, ENTITIES, id_or_name)) is None:
        raise NotFoundError(f"no entity has the id or name {id_or_name!r}")
    return found


def _resolve(base: Snapshot, table: str, id_or_name: str) -> str | None:
    if base.rows(table, "id", pa.array([id_or_name], pa.string())).num_rows:
        return id_or_name
    named = _ids_named(base, table, id_or_name)
    if len(named) > 1:
        raise InvalidInputError(
            f"{len(named)} {table.lower()} are named {id_or_name!r}; give one of the ids "
            f"{', '.join(named)}"
        )
    return next(iter(named), None)


def _ids_named(base: Snapshot, table: str, name: str) -> list[str]:
    # A name in ASCII has one spelling, which an index can find.
    if name.isascii() and "name" in INDEXED_KEYS[table]:
        return base.rows(table, "name", pa.array([name]), ["id"])["id"].to_pylist()
    ids, names = base.table(table).to_table(["id", "name"]).columns
    return (
        ids.filter(is_named(ids, name)).to_pylist() or ids.filter(is_named(names, name)).to_pylist()
    )
