"""Users' own columns."""

from collections.abc import Sequence

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.commit import Draft


def add_columns(draft: Draft, table: str, fields: Sequence[pa.Field]) -> None:
    # Queries ignore the case of a property's name.
    taken = {name.lower() for name in draft.base.table(table).schema.names}
    for field in fields:
        if not field.name or field.name.startswith("_") or "." in field.name:
            raise InvalidInputError(
                f"a column's name cannot start with _ or hold a dot: {field.name!r}"
            )
        if field.name.lower() in taken:
            raise InvalidInputError(f"{table} already has a column {field.name!r}")
        taken.add(field.name.lower())
    if fields:
        nullable = pa.schema([field.with_nullable(True) for field in fields])
        draft.change(table, lambda head: head.add_columns(nullable))
