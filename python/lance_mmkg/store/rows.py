"""Bringing a caller's rows to a table's schema, and the checks that need only those rows."""

from difflib import get_close_matches
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.ids import id_text
from lance_mmkg.store.schema import ASSETS, MEDIA, REQUIRED, TEXT_VECTORS, TYPES
from lance_mmkg.store.times import duration_seconds, epoch_time, media_time
from lance_mmkg.tabular import UNCONVERTIBLE, BadRowError, convert, detached, named_columns
from lance_mmkg.tabular.casts import Rule, UnfitError, all_finite, cast, refuse

Rows: TypeAlias = Any
"""An Arrow table or batch, a data frame, a dict of columns or a list of dicts."""

_ID_COLUMNS = ("id", "source_id", "target_id", "asset_id", "node_id")


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    """The position of the first true value."""
    position = pc.index(mask, True).as_py()
    return None if position < 0 else position


class Batch:
    """A caller's rows for one table, checked. Errors count rows from `first_row`."""

    rows: pa.Table
    """The rows with exactly the table's schema. They may be views of the caller's memory."""

    def __init__(self, rows: Rows, table: str, schema: pa.Schema, first_row: int = 0) -> None:
        self._table = table
        self._first_row = first_row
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
        for field in schema:
            self._columns[field.name] = self._column(field, count)
        for name in REQUIRED[table]:
            if self._columns[name].null_count:
                self._refuse(self._columns[name].is_null(), f"{name} is missing")
        if table == MEDIA:
            backwards = pc.less(self._columns["end_time"], self._columns["start_time"])
            self._refuse(backwards, "end_time is before start_time")
        self.rows = pa.Table.from_arrays(list(self._columns.values()), schema=schema)

    def to_keep(self) -> pa.Table:
        """The rows, sharing no memory with the caller."""
        lent = {name for name, values in self._given.items() if not isinstance(values, list)}
        columns = [detached(c) if name in lent else c for name, c in self._columns.items()]
        return pa.Table.from_arrays(columns, schema=self.rows.schema)

    def _check_names(self, names: list[str], known: list[str]) -> None:
        for name in names:
            if names.count(name) > 1:
                raise InvalidInputError(f"the rows for {self._table} have two columns {name!r}")
            if name not in known:
                near = get_close_matches(name.lower(), known, n=1)
                advice = f"did you mean {near[0]!r}?" if near else "add it with add_columns()"
                raise InvalidInputError(f"{self._table} has no column {name!r}; {advice}")
        for name in REQUIRED[self._table]:
            if name not in names:
                raise InvalidInputError(f"the rows for {self._table} lack the column {name!r}")

    def _column(self, field: pa.Field, count: int) -> pa.Array | pa.ChunkedArray:
        if field.name not in self._given:
            return pa.nulls(count, field.type)
        try:
            return convert(self._given[field.name], field.type, _rule(self._table, field))
        except BadRowError as error:
            raise self._refusal(error.row, f"{field.name} {error}") from error

    def _refuse(self, mask: pa.ChunkedArray, problem: str) -> None:
        if (row := first_true(mask)) is not None:
            raise self._refusal(row, problem)

    def _refusal(self, row: int, problem: str) -> InvalidInputError:
        label = f"{self._table} row {self._first_row + row}"
        if "id" in self._columns:
            label += f" (id {self._columns['id'][row].as_py()!r})"
        return InvalidInputError(f"{label}: {problem}")


def _rule(table: str, field: pa.Field) -> Rule | None:
    """What a built-in column accepts or demands beyond its type."""
    if field.name in _ID_COLUMNS and field.type == pa.string():
        return id_text
    if field.name == "type" and table in TYPES:
        return partial(_types, TYPES[table])
    if (table, field.name) in ((MEDIA, "embedding"), (TEXT_VECTORS, "vector")):
        return partial(_vectors, field.type)
    return _TIME_RULES.get((table, field.name))


_TIME_RULES: dict[tuple[str, str], Rule] = {
    (MEDIA, "start_time"): media_time,
    (MEDIA, "end_time"): media_time,
    (ASSETS, "duration"): duration_seconds,
    (ASSETS, "ingested_at"): epoch_time,
}


def _types(known: tuple[str, ...], values: pa.Array) -> pa.Array:
    names, dictionary = cast(values, pa.string()), pa.array(known, pa.string())
    codes = pc.index_in(names, dictionary)
    if codes.null_count > names.null_count:
        codes = pc.index_in(pc.ascii_upper(pc.utf8_trim_whitespace(names)), dictionary)
        unknown = pc.and_(codes.is_null(), names.is_valid())
        refuse(names, unknown, f"{{}} is not one of {', '.join(known)}")
    return pa.DictionaryArray.from_arrays(codes.cast(pa.int8()), dictionary)


def _vectors(target: pa.DataType, values: pa.Array) -> pa.Array:
    vectors = cast(values, target)
    if not all_finite(vectors.flatten()):
        raise UnfitError("holds a null, NaN or infinite value")
    return vectors
