"""Hands the user's tables, of whatever library, to the engine."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from lance_mmkg import _native
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.tabular import UNCONVERTIBLE, BadRowError, convert, detached, named_columns

if TYPE_CHECKING:
    from lance_mmkg.query.lance_source import LanceSource


@dataclass(frozen=True)
class BoundTable:
    """A table as Python reads it, and as the engine holds it."""

    data: Any
    native: _native.Table
    lance: "LanceSource | None" = None

    def for_user(self) -> Any:
        """The table, in a form through which nobody can change what the engine reads."""
        return self.lance.for_user() if self.lance else self.data


@dataclass(frozen=True)
class Borrowed:
    """A table that is read only during one call, and so need not be copied."""

    data: Any


# While the user keeps a Lance dataset, so is what queries have loaded from it.
_last_bound: WeakKeyDictionary[Any, tuple["LanceSource", _native.Table]] = WeakKeyDictionary()


def unwrap_lancedb(data: Any) -> Any:
    """The Lance dataset under a LanceDB table; anything else as it is."""
    return data.to_lance() if hasattr(type(data), "to_lance") else data


def lance_source(data: Any) -> "LanceSource | None":
    """The current version of a Lance dataset or a LanceDB table; None for anything else."""
    data = unwrap_lancedb(data)
    lance = sys.modules.get("lance")  # Queries over Arrow tables do not pay for importing it.
    if lance is None:
        return None
    from lance_mmkg.query.lance_source import LanceSource

    if not isinstance(data, lance.LanceDataset):
        return data if isinstance(data, LanceSource) else None
    # Default scan options can hide rows, which then have no offsets to be read by.
    return None if data._default_scan_options else LanceSource(data)


def arrow_table(name: str, data: Any, *, keep: bool = False) -> pa.Table:
    """The rows of `data`. To `keep` them, all but read-only payloads are copied."""
    if hasattr(data, "lance_schema"):
        return data.to_table(blob_handling="all_binary")
    if not hasattr(data, "__arrow_c_stream__"):
        if not hasattr(data, "to_table"):
            raise InvalidInputError(
                f"{name} is a {type(data).__name__}; expected a Lance dataset, a LanceDB table, or "
                "a table with the Arrow C stream interface (pyarrow, pandas, Polars)"
            )
        data = data.to_table()
    if isinstance(data, pa.Table) and not keep:
        return data
    try:
        given = named_columns(data)
    except UNCONVERTIBLE as error:
        raise InvalidInputError(f"cannot read {name}: {error}") from error
    columns = []
    for column, values in given:
        try:
            array = convert(values)
        except BadRowError as error:
            raise InvalidInputError(f"{name} row {error.row}: {column} {error}") from error
        is_lent = (
            keep and not isinstance(values, list) and not isinstance(data, pa.RecordBatchReader)
        )
        columns.append(detached(array) if is_lent and not _is_fixed_payload(array) else array)
    return pa.Table.from_arrays(columns, [column for column, _ in given])


def owned(result: pa.Table, tables: Iterable[BoundTable]) -> pa.Table:
    """The result of a query over borrowed tables, of which it may hold slices."""
    lent = [c for table in tables if isinstance(table.data, pa.Table) for c in table.data.columns]
    if not lent:
        return result
    # Arrow calls every buffer that comes back from the engine read-only, so the inputs decide.
    shares = all(map(_is_fixed_payload, filter(_is_payload, lent)))
    columns = [c if shares and _is_payload(c) else detached(c) for c in result.columns]
    return pa.Table.from_arrays(columns, schema=result.schema)


def _is_payload(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.binary(), pa.large_binary())


def _is_fixed_payload(column: pa.ChunkedArray) -> bool:
    """Payloads are large enough to be worth sharing, where their memory is read-only."""
    buffers = (buffer for chunk in column.chunks for buffer in chunk.buffers())
    return _is_payload(column) and not any(buffer and buffer.is_mutable for buffer in buffers)


def bind(name: str, data: Any, previous: BoundTable | None = None) -> BoundTable:
    """Wrap a table without reading it, keeping what `previous` loaded where that still holds."""
    if isinstance(data, BoundTable):
        return data
    keep = not isinstance(data, Borrowed)
    data = data if keep else data.data
    if source := lance_source(data):
        if previous and previous.lance:
            return BoundTable(source, source.table((previous.lance, previous.native)), source)
        native = source.table(_last_bound.get(data))
        if source is not data:  # An entry that held its own key would never be dropped.
            _last_bound[data] = source, native
        return BoundTable(source, native, source)
    if hasattr(type(data), "locate"):
        return BoundTable(data, _native.Table(data))
    rows = arrow_table(f"table {name}", data, keep=keep)
    return BoundTable(rows, _native.Table.from_arrow(rows))
