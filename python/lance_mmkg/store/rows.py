"""Bringing a caller's rows to a table's schema, and the checks that need only those rows."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.query.media_types import BUILT_IN_TYPES, MediaTypes
from lance_mmkg.store.boxes import region_problems
from lance_mmkg.store.ids import id_text
from lance_mmkg.store.schema import (
    ASSETS,
    EDGE_KEY,
    ENTITIES,
    MEDIA,
    REQUIRED,
    SEMANTIC_EDGES,
    TEMPORAL_EDGES,
    TEXT_VECTORS,
    is_built_in,
    row_key,
)
from lance_mmkg.store.times import duration_seconds, epoch_time, media_time
from lance_mmkg.tabular import UNCONVERTIBLE, BadRowError, convert, detached, named_columns
from lance_mmkg.tabular.casts import Rule, UnfitError, all_finite, cast, refuse

Rows: TypeAlias = Any
"""An Arrow table or batch, a data frame, a dict of columns or a list of dicts."""

_ID_COLUMNS = ("id", "source_id", "target_id", "asset_id", "node_id")


Key: TypeAlias = tuple[Any, ...]


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    """The position of the first true value."""
    position = pc.index(mask, True).as_py()
    return None if position < 0 else position


def repeats(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Whether each value, unless null, also comes earlier."""
    first = pc.index_in(values, values, skip_nulls=True)
    return pc.not_equal(first, pa.array(np.arange(len(values), dtype=np.int32)))


def key_tuples(rows: pa.Table, columns: Iterable[str]) -> list[Key]:
    """Each row's values in some columns."""
    return list(zip(*(rows[column].to_pylist() for column in columns), strict=True))


def shown_key(key: Key) -> str:
    """How a message names a node by its id, or an edge by its ends and its type."""
    return f"id {key[0]!r}" if len(key) == 1 else f"edge {key[2]} from {key[0]!r} to {key[1]!r}"


class Batch:
    """A caller's rows for one table, checked. Errors count rows from `first_row`."""

    rows: pa.Table
    """The rows with exactly the table's schema. They may be views of the caller's memory."""

    def __init__(
        self,
        rows: Rows,
        table: str,
        schema: pa.Schema,
        first_row: int = 0,
        types: MediaTypes = BUILT_IN_TYPES,
    ) -> None:
        self._table, self._types, self._first_row = table, types, first_row
        self._columns: dict[str, pa.ChunkedArray] = {}
        try:
            given = [
                pair for pair in named_columns(rows) if not pair[0].startswith("__index_level_")
            ]
        except UNCONVERTIBLE as error:
            raise InvalidInputError(f"cannot read the rows for {table}: {error}") from error
        self._given = dict(given)
        count = len(given[0][1]) if given else 0
        if not count:
            self.rows = schema.empty_table()
            return
        self._check_names([name for name, _ in given], schema.names)
        fields = self._fields(schema)
        for field in fields:
            self._columns[field.name] = self._column(field, count)
        self.rows = pa.Table.from_arrays(list(self._columns.values()), schema=fields)
        self._check_values()

    def to_keep(self) -> pa.Table:
        """The rows, sharing no memory with the caller."""
        lent = {name for name, values in self._given.items() if not isinstance(values, list)}
        columns = [detached(c) if name in lent else c for name, c in self._columns.items()]
        return pa.Table.from_arrays(columns, schema=self.rows.schema)

    def _fields(self, schema: pa.Schema) -> pa.Schema:
        return schema

    def _required(self) -> Sequence[str]:
        return REQUIRED[self._table]

    def _check_names(self, names: list[str], known: list[str]) -> None:
        for name in names:
            if names.count(name) > 1:
                raise InvalidInputError(f"the rows for {self._table} have two columns {name!r}")
            if name not in known:
                near = get_close_matches(name.lower(), known, n=1)
                advice = f"did you mean {near[0]!r}?" if near else "add it with add_columns()"
                raise InvalidInputError(f"{self._table} has no column {name!r}; {advice}")
        for name in self._required():
            if name not in names:
                raise InvalidInputError(f"the rows for {self._table} lack the column {name!r}")

    def _check_values(self) -> None:
        for name in self._required():
            if self._columns[name].null_count:
                self._refuse(self._columns[name].is_null(), f"{name} is missing")
        if self._table == MEDIA and {"start_time", "end_time"} <= self._columns.keys():
            backwards = pc.less(self._columns["end_time"], self._columns["start_time"])
            self._refuse(backwards, "end_time is before start_time")
        self._check_regions()

    def _check_regions(self) -> None:
        for row, problem in region_problems(self.rows) if self._table == MEDIA else ():
            raise self._refusal(row, problem)

    def _column(self, field: pa.Field, count: int) -> pa.Array | pa.ChunkedArray:
        if field.name not in self._given:
            return pa.nulls(count, field.type)
        try:
            return convert(self._given[field.name], field.type, self._rule(field))
        except BadRowError as error:
            raise self._refusal(error.row, f"{field.name} {error}") from error

    def _rule(self, field: pa.Field) -> Rule | None:
        """What a built-in column accepts or demands beyond its type."""
        if field.name in _ID_COLUMNS and field.type == pa.string():
            return id_text
        if not is_built_in(self._table, field):
            return None
        if field.name == "type":
            known = self._types.of_table(self._table)
            return partial(_types, field.type, known, _TYPE_ADVICE.get(self._table, ""))
        if (self._table, field.name) in ((MEDIA, "embedding"), (TEXT_VECTORS, "vector")):
            return partial(_vectors, field.type)
        return _TIME_RULES.get((self._table, field.name))

    def _refuse(self, mask: pa.ChunkedArray, problem: str) -> None:
        if (row := first_true(mask)) is not None:
            raise self._refusal(row, problem)

    def _refusal(self, row: int, problem: str) -> InvalidInputError:
        label = f"{self._table} row {self._first_row + row}"
        if "id" in self._columns:
            label += f" (id {self._columns['id'][row].as_py()!r})"
        return InvalidInputError(f"{label}: {problem}")


class Changes(Batch):
    """A caller's new values for stored rows: their keys, and only the columns that were given."""

    given: dict[str, Sequence[bool] | None]
    """The columns to set. In a list of dicts, each is set only in the rows that name it."""

    def __init__(self, rows: Rows, table: str, schema: pa.Schema, types: MediaTypes) -> None:
        self._dicts = rows if isinstance(rows, list | tuple) else ()
        super().__init__(rows, table, schema, types=types)

    def _fields(self, schema: pa.Schema) -> pa.Schema:
        if self._table == MEDIA and (fixed := {"blob_data", "checksum"} & self._given.keys()):
            raise InvalidInputError(
                f"{min(fixed)} cannot be updated, since a payload is never rewritten; delete the "
                "node and append it again"
            )
        return pa.schema([field for field in schema if field.name in self._given])

    def _required(self) -> Sequence[str]:
        return row_key(self._table)

    def _check_regions(self) -> None:
        """That waits for the commit, which has the rows' other values."""

    def _check_values(self) -> None:
        super()._check_values()
        key = row_key(self._table)
        self.given = {
            name: [name in row for row in self._dicts] or None
            for name in self._columns
            if name not in key
        }
        for name in self.given.keys() & REQUIRED[self._table]:
            is_cleared = np.asarray(self._columns[name].is_null()) & (self.given[name] or True)
            self._refuse(pa.array(is_cleared), f"{name} cannot be null")
        first_rows: dict[Key, int] = {}
        for row, each in enumerate(key_tuples(self.rows, key)):
            if first_rows.setdefault(each, row) != row:
                raise self._refusal(row, f"it repeats row {first_rows[each]}")


class EdgeKeys(Batch):
    """A caller's edges of either table, by their ends and type. Other columns are passed over."""

    def __init__(self, rows: Rows, types: MediaTypes) -> None:
        # The two tables may together have more types than 8 bits can tell apart.
        kinds = [pa.string(), pa.string(), pa.dictionary(pa.int16(), pa.string())]
        super().__init__(rows, "edges", pa.schema(zip(EDGE_KEY, kinds, strict=True)), types=types)

    def _required(self) -> Sequence[str]:
        return EDGE_KEY

    def _check_names(self, names: list[str], known: list[str]) -> None:
        super()._check_names([name for name in names if name in known], known)

    def _rule(self, field: pa.Field) -> Rule | None:
        if field.name != "type":
            return id_text
        return partial(_types, field.type, tuple(self._types.edges), "")


_TIME_RULES: dict[tuple[str, str], Rule] = {
    (MEDIA, "start_time"): media_time,
    (MEDIA, "end_time"): media_time,
    (ASSETS, "duration"): duration_seconds,
    (ASSETS, "ingested_at"): epoch_time,
    (ASSETS, "recorded_at"): epoch_time,
}
_TYPE_ADVICE = {
    ENTITIES: "; declare another with add_types()",
    SEMANTIC_EDGES: "; declare another with add_types()",
    TEMPORAL_EDGES: "; edges of a declared type go in semantic_edges",
}


def _types(target: pa.DataType, known: tuple[str, ...], advice: str, values: pa.Array) -> pa.Array:
    names, dictionary = cast(values, pa.string()), pa.array(known, pa.string())
    codes = pc.index_in(names, dictionary)
    if codes.null_count > names.null_count:
        codes = pc.index_in(pc.ascii_upper(pc.utf8_trim_whitespace(names)), dictionary)
        unknown = pc.and_(codes.is_null(), names.is_valid())
        refuse(names, unknown, f"{{}} is not one of {', '.join(known)}{advice}")
    return pa.DictionaryArray.from_arrays(codes.cast(target.index_type), dictionary)


def _vectors(target: pa.DataType, values: pa.Array) -> pa.Array:
    vectors = cast(values, target)
    if not all_finite(vectors.flatten()):
        raise UnfitError("holds a null, NaN or infinite value")
    return vectors
