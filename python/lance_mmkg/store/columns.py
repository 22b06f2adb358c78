"""Users' own columns. Lance accepts some that it then cannot write, so only known ones pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import methodcaller
from typing import NamedTuple, Self

import pyarrow as pa
from lance import LanceDataset
from pyarrow import types

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store.checksums import columns_of
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.invalidation import note_edited
from lance_mmkg.store.schema import ASSETS, BLOB_METADATA, TABLES, own_columns
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.tabular.casts import is_bytes, is_list, is_text

_DEEPEST = 16
_DROPPED = "_dropped"
_COMPRESSIONS = [(b"lance-encoding:compression", name) for name in (b"lz4", b"none", b"zstd")]


class Columns(NamedTuple):
    """A table's columns. Lance may give the id of a dropped field to another."""

    schema: pa.Schema
    names: dict[int, str]

    @classmethod
    def of(cls, table: LanceDataset) -> Self:
        return cls(table.schema, columns_of(table))

    @property
    def fields(self) -> dict[int, pa.Field]:
        """For the id of each field at any depth, the column that it is part of."""
        return {id_: self.schema.field(name) for id_, name in self.names.items()}


def add_columns(draft: Draft, table: str, fields: Sequence[pa.Field]) -> None:
    if table == ASSETS:
        draft.add_later_columns(table)
    # Queries ignore the case of a property's name.
    taken = {name.lower() for name in draft.current.table(table).schema.names}
    columns = []
    for field in fields:
        if not isinstance(field, pa.Field):
            raise InvalidInputError(f"give each column as pyarrow.field(name, type), not {field!r}")
        if field.name.lower() in taken:
            raise InvalidInputError(f"{table} already has a column {field.name!r}")
        taken.add(field.name.lower())
        try:
            if field.name.startswith("_") or field.name == "*":
                raise TypeError("a column's name cannot be * or start with _")
            columns.append(_storable_field(field, 0))
        except TypeError as error:
            raise InvalidInputError(f"cannot add the column {field.name!r}: {error}") from error
    if columns:
        draft.change(table, lambda head: head.add_columns(pa.schema(columns)), keeps_numbers=True)


@dataclass(frozen=True)
class ColumnDrop:
    """The step that drops columns of the user's own. `compact` erases their values."""

    table: str
    names: tuple[str, ...]

    def left_of(self, schema: pa.Schema) -> pa.Schema:
        """The table's other columns. Raises if one of these cannot be dropped."""
        own = own_columns(self.table, schema)
        for name in self.names:
            if name not in schema.names:
                yours = f"; its own columns are {', '.join(own)}" if own else ""
                raise NotFoundError(f"{self.table} has no column {name!r}{yours}")
            if name not in own:
                raise InvalidInputError(
                    f"{name!r} is built into {self.table}, and cannot be dropped"
                )
        return pa.schema([field for field in schema if field.name not in self.names])

    def apply(self, draft: Draft) -> None:
        self.left_of(draft.current.table(self.table).schema)
        paths = [f"`{name}`" for name in self.names]
        draft.change(self.table, methodcaller("drop_columns", paths), keeps_numbers=True)
        # A later column of the same name must not be taken for this one.
        for name in self.names:
            note_edited(draft, self.table, name)


def _storable_field(field: pa.Field, depth: int) -> pa.Field:
    if not field.name or any(character in field.name for character in ".`\0"):
        raise TypeError(f"a name cannot be empty or hold a dot, a backtick or NUL: {field.name!r}")
    allowed = (
        [*_COMPRESSIONS, BLOB_METADATA]
        if field.type == pa.large_binary() and not depth
        else _COMPRESSIONS
    )
    for key, value in (field.metadata or {}).items():
        is_setting = key.lower().startswith((b"lance", b"arrow:", b"packed"))
        if (is_setting and (key, value) not in allowed) or not _is_utf8(key + b" " + value):
            raise TypeError(f"its metadata {key!r}: {value!r} is not supported")
    return field.with_type(_storable(field.type, depth)).with_nullable(True)


def _storable(kind: pa.DataType, depth: int) -> pa.DataType:
    """The type to store for `kind`, with room for nulls and for any number of categories."""
    if depth > _DEEPEST:
        raise TypeError(f"its type nests more than {_DEEPEST} deep")
    if isinstance(kind, pa.UuidType | pa.Bool8Type | pa.FixedShapeTensorType):
        _storable(kind.storage_type, depth)
        return kind
    if types.is_dictionary(kind):
        values = _storable(kind.value_type, depth + 1)
        return pa.dictionary(pa.int32(), values) if is_text(values) else values
    if types.is_struct(kind) and 0 < len(set(kind.names)) == kind.num_fields:
        return pa.struct([_storable_field(field, depth + 1) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        item = _storable_field(kind.value_field, depth + 1)
        if types.is_struct(item.type) and _list_depth(item.type) > 1:
            raise TypeError("Lance cannot read back lists of lists inside a list of structs")
        return pa.list_(item) if types.is_list(kind) else pa.large_list(item)
    if types.is_fixed_size_list(kind) and kind.list_size and types.is_primitive(kind.value_type):
        return pa.list_(_storable(kind.value_type, depth + 1), kind.list_size)
    if not _is_scalar(kind):
        raise TypeError(f"a graph cannot store the type {kind}{_advice(kind)}")
    if types.is_timestamp(kind) and kind.tz:
        try:
            pa.scalar(datetime.now(UTC), kind).as_py()
        except (ValueError, LookupError) as error:
            raise TypeError(f"there is no time zone {kind.tz!r}") from error
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _children(kind: pa.DataType) -> list[pa.DataType]:
    return [kind.field(n).type for n in range(kind.num_fields)]


def _list_depth(kind: pa.DataType) -> int:
    is_level = types.is_list(kind) or types.is_large_list(kind)
    return is_level + max(map(_list_depth, _children(kind)), default=0)


def _is_scalar(kind: pa.DataType) -> bool:
    if types.is_decimal(kind):
        return kind.bit_width >= 128 and 0 <= kind.scale <= kind.precision
    is_plain = types.is_primitive(kind) and not types.is_interval(kind)
    return is_plain or is_text(kind) or (is_bytes(kind) and kind != pa.binary(0))


def _advice(kind: pa.DataType) -> str:
    if types.is_map(kind):
        return "; use a struct, or a list of structs with a key and a value"
    if isinstance(kind, pa.JsonType):
        return ", since Lance rewrites its text; use string"
    if types.is_decimal(kind):
        return "; use decimal128, with a scale from 0 to its precision"
    return "; use a plain list" if is_list(kind) else ""


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def blocking_columns(base: Snapshot) -> dict[str, list[str]]:
    """By table, the columns that 0.1.0 let in and that stop writes. They hold no value."""
    tables = base.tables(TABLES).items()
    found = {name: _blocking(name, table.schema) for name, table in tables}
    return {name: columns for name, columns in found.items() if columns}


def _blocking(table: str, schema: pa.Schema) -> list[str]:
    return [name for name in own_columns(table, schema) if _blocks(schema.field(name))]


def _blocks(field: pa.Field) -> bool:
    return "`" in field.name or _is_unwritable(field.type)


def _is_unwritable(kind: pa.DataType) -> bool:
    if types.is_map(kind) or kind == pa.struct([]):
        return True
    if types.is_fixed_size_list(kind) and types.is_struct(kind.value_type):
        return True
    return any(map(_is_unwritable, _children(kind)))


def drop_blocking_columns(draft: Draft) -> None:
    for name, columns in blocking_columns(draft.base).items():
        for column in columns:
            # Lance can rename a column with a backtick, but not drop it.
            renamed = {"path": "`" + column.replace("`", "``") + "`", "name": _DROPPED}
            draft.change(name, methodcaller("alter_columns", renamed))
            draft.change(name, methodcaller("drop_columns", [_DROPPED]))
