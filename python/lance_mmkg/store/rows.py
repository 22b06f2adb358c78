"""Bringing a caller's rows to a table's schema, and the checks that need only those rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.schema import MEDIA, REQUIRED, TYPES

Rows: TypeAlias = Any
"""An Arrow table or batch, a data frame, a dict of columns or a list of dicts."""

_UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    """The position of the first true value."""
    position = pc.index(mask, True).as_py()
    return None if position < 0 else position


def conform(rows: Rows, table: str, schema: pa.Schema, first_row: int = 0) -> pa.Table:
    """`rows` with exactly `schema`. Errors count rows from `first_row`."""
    try:
        given = _as_table(rows)
    except InvalidInputError:
        raise
    except _UNCONVERTIBLE as error:
        raise InvalidInputError(f"cannot read the rows for {table}: {error}") from error
    if not given.num_rows:
        return schema.empty_table()
    return _Batch(table, given, first_row).with_schema(schema)


def _as_table(rows: Rows) -> pa.Table:
    if isinstance(rows, list | tuple):
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError("each row of a list must be a dict")
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    if isinstance(rows, Mapping):
        return pa.table({name: _as_array(values) for name, values in rows.items()})
    table = pa.table(rows)
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def _as_array(values: Any) -> Any:
    if isinstance(values, str | bytes):
        raise TypeError("each column of a dict must be a list, with one value for each row")
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values


@dataclass
class _Batch:
    table: str
    given: pa.Table
    first_row: int

    def with_schema(self, schema: pa.Schema) -> pa.Table:
        self._check_names(schema)
        columns = [self._column(field) for field in schema]
        rows = pa.Table.from_arrays(columns, schema=schema)
        for name in REQUIRED[self.table]:
            self._refuse(rows[name].is_null(), f"{name} is missing")
        if self.table == MEDIA:
            backwards = pc.less(rows["end_time"], rows["start_time"])
            self._refuse(backwards, "end_time is before start_time")
        return rows

    def _check_names(self, schema: pa.Schema) -> None:
        names = self.given.column_names
        for name in names:
            if names.count(name) > 1:
                raise InvalidInputError(f"the rows for {self.table} have two columns {name!r}")
            if name not in schema.names:
                near = get_close_matches(name.lower(), schema.names, n=1)
                advice = f"did you mean {near[0]!r}?" if near else "add it with add_columns()"
                raise InvalidInputError(f"{self.table} has no column {name!r}; {advice}")
        for name in REQUIRED[self.table]:
            if name not in names:
                raise InvalidInputError(f"the rows for {self.table} lack the column {name!r}")

    def _refuse(self, mask: pa.ChunkedArray, problem: str | Callable[[int], str]) -> None:
        row = first_true(mask)
        if row is None:
            return
        label = f"{self.table} row {self.first_row + row}"
        if "id" in self.given.column_names:
            label += f" (id {self.given['id'][row].as_py()!r})"
        raise InvalidInputError(f"{label}: {problem if isinstance(problem, str) else problem(row)}")

    def _column(self, field: pa.Field) -> pa.Array | pa.ChunkedArray:
        rows = self.given.num_rows
        if field.name not in self.given.column_names or self.given[field.name].null_count == rows:
            return pa.nulls(rows, field.type)
        values = self.given[field.name]
        try:
            if field.name == "type" and self.table in TYPES:
                return self._types(values)
            if pa.types.is_fixed_size_list(field.type):
                return self._vectors(values, field)
            if field.name in ("start_time", "end_time") and self.table == MEDIA:
                return self._times(values, field)
            return _cast(values, field.type)
        except InvalidInputError:
            raise
        except _UNCONVERTIBLE as error:
            raise InvalidInputError(
                f"{self.table}.{field.name} holds {field.type} and cannot take {values.type}: "
                f"{error}"
            ) from error

    def _types(self, values: pa.ChunkedArray) -> pa.Array:
        known = TYPES[self.table]
        names = values.cast(pa.string())
        codes = pc.index_in(names, pa.array(known))
        self._refuse(
            pc.and_(codes.is_null(), names.is_valid()),
            lambda row: f"type {names[row].as_py()!r} is not one of {', '.join(known)}",
        )
        return pa.DictionaryArray.from_arrays(codes.cast(pa.int8()).combine_chunks(), known)

    def _vectors(self, values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        if isinstance(values.type, pa.BaseExtensionType):
            values = values.cast(values.type.storage_type)
        size = field.type.list_size
        lengths = pc.list_value_length(values)
        self._refuse(
            pc.not_equal(lengths, size),
            lambda row: f"{field.name} has {lengths[row]} dimensions, and this graph's has {size}",
        )
        vectors = values.cast(field.type)
        if pa.types.is_floating(field.type.value_type):
            finite = pc.is_finite(pc.list_flatten(vectors)).fill_null(False)
            if not pc.all(finite).as_py():
                bad = np.zeros(len(vectors), bool)
                bad[vectors.is_valid().to_numpy()] = ~finite.to_numpy().reshape(-1, size).all(1)
                self._refuse(pa.array(bad), f"{field.name} holds a null, NaN or infinite value")
        return vectors

    def _times(self, values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        if pa.types.is_integer(values.type):
            raise TypeError("whole numbers have no unit, so give seconds as floats")
        if pa.types.is_floating(values.type):
            self._refuse(pc.invert(pc.is_finite(values)), f"{field.name} is not a finite number")
            values = pc.round(pc.multiply(values.cast(pa.float64()), 1e6)).cast(pa.int64())
        elif pa.types.is_duration(values.type):
            values = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.cast(values, options=pc.CastOptions(field.type, allow_time_truncate=True))


def _cast(values: pa.ChunkedArray, target: pa.DataType) -> pa.ChunkedArray:
    """Cast, refusing what Arrow would quietly turn into something else."""
    source = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    is_text = source in (pa.string(), pa.large_string(), pa.string_view())
    if target == pa.string() and not is_text:
        raise TypeError("give text")
    if target == pa.large_binary() and is_text:
        raise TypeError("give the bytes themselves")
    if pa.types.is_struct(target) and pa.types.is_struct(source):
        for child in source:
            if target.get_field_index(child.name) < 0:
                raise TypeError(f"it has no field {child.name!r}")
        values = pa.chunked_array([_in_field_order(chunk, target) for chunk in values.chunks])
    return values.cast(target)


def _in_field_order(values: pa.StructArray, target: pa.StructType) -> pa.StructArray:
    given = {field.name: values.field(field.name) for field in values.type}
    children = [given.get(field.name, pa.nulls(len(values), field.type)) for field in target]
    return pa.StructArray.from_arrays(children, [f.name for f in target], mask=values.is_null())
