"""Hands the user's tables, of whatever library, to the engine."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from lance_mmkg import _native
from lance_mmkg.errors import InvalidInputError

if TYPE_CHECKING:
    from lance_mmkg.query.lance_source import LanceSource


@dataclass(frozen=True)
class BoundTable:
    """A table as the user gave it, and as the engine holds it."""

    data: Any
    native: _native.Table
    lance: "LanceSource | None" = None


# While the user keeps a Lance dataset, so is what queries have loaded from it.
_last_bound: WeakKeyDictionary[Any, tuple["LanceSource", _native.Table]] = WeakKeyDictionary()


def lance_source(data: Any) -> "LanceSource | None":
    """The current version of a Lance dataset or a LanceDB table; None for anything else."""
    if hasattr(type(data), "to_lance"):
        data = data.to_lance()
    lance = sys.modules.get("lance")  # Queries over Arrow tables do not pay for importing it.
    if lance is None:
        return None
    from lance_mmkg.query.lance_source import LanceSource

    if not isinstance(data, lance.LanceDataset):
        return data if isinstance(data, LanceSource) else None
    # Default scan options can hide rows, which then have no offsets to be read by.
    return None if data._default_scan_options else LanceSource(data)


def arrow_stream(name: str, data: Any) -> Any:
    """Something with the Arrow C stream interface that holds the rows of `data`."""
    if hasattr(data, "__arrow_c_stream__"):
        return data
    if hasattr(data, "lance_schema"):
        return data.to_table(blob_handling="all_binary")
    if hasattr(data, "to_table"):
        return data.to_table()
    raise InvalidInputError(
        f"{name} is a {type(data).__name__}; expected a Lance dataset, a LanceDB table, or a table "
        "with the Arrow C stream interface (pyarrow, pandas, Polars)"
    )


def bind(name: str, data: Any, previous: BoundTable | None = None) -> BoundTable:
    """Wrap a table without reading it, keeping what `previous` loaded where that still holds."""
    if isinstance(data, BoundTable):
        return data
    if source := lance_source(data):
        if previous and previous.lance:
            return BoundTable(
                source.dataset, _follow(source, previous.lance, previous.native), source
            )
        last = _last_bound.get(data)
        native = _follow(source, *last) if last else _native.Table(source)
        if source is not data:  # An entry that held its own key would never be dropped.
            _last_bound[data] = source, native
        return BoundTable(source.dataset, native, source)
    if hasattr(type(data), "locate"):
        return BoundTable(data, _native.Table(data))
    return BoundTable(data, _native.Table.from_arrow(arrow_stream(f"table {name}", data)))


def _follow(source: "LanceSource", earlier: "LanceSource", loaded: _native.Table) -> _native.Table:
    if not source.extends(earlier):
        return _native.Table(source)
    return loaded if source.num_rows == earlier.num_rows else _native.Table(source, loaded)
