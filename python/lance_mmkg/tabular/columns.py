"""Taking the tables of any library apart, into columns of three plain kinds."""

import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from lance_mmkg.tabular.copies import detached

Column: TypeAlias = list[Any] | np.ndarray | pa.ChunkedArray
"""Converting a list makes new memory. The other two may stay views of the user's."""


def named_columns(rows: Any) -> list[tuple[str, Column]]:
    """The columns of a list of dicts, a dict of columns, a data frame or an Arrow table."""
    if isinstance(rows, list | tuple):
        if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
            raise TypeError("each row of a list must be a dict")
        names = dict.fromkeys(chain.from_iterable(rows))
        return [(str(name), [row.get(name) for row in rows]) for name in names]
    columns: Iterable[tuple[Any, Any]]
    if isinstance(rows, Mapping):
        columns = rows.items()
    elif is_a(rows, "pandas", "DataFrame"):
        levels = [name for name in rows.index.names if name is not None and name not in rows]
        columns = [*rows.items(), *((name, rows.index.get_level_values(name)) for name in levels)]
    elif is_a(rows, "polars", "DataFrame"):
        columns = rows.to_dict().items()
    else:
        table = _arrow_table(rows)
        columns = zip(table.column_names, table.columns, strict=True)
    found = [(str(name), as_column(values)) for name, values in columns]
    for name, values in found[1:]:
        if len(values) != len(found[0][1]):
            raise ValueError(
                f"{name!r} has {len(values)} rows, and {found[0][0]!r} has {len(found[0][1])}"
            )
    return found


def as_column(values: Any) -> Column:
    """A sequence of any library as a list, a numpy array or an Arrow array."""
    if isinstance(values, list | pa.ChunkedArray):
        return values
    if isinstance(values, pa.Array):
        return pa.chunked_array([values])
    if is_a(values, "pandas", "Series", "Index"):
        return _from_pandas(values)
    if is_a(values, "polars", "Series"):
        # Arrow has no such types, and would get an object's address.
        is_foreign = str(values.dtype) in ("Object", "Int128", "UInt128")
        return values.to_list() if is_foreign else pa.chunked_array(values)
    if hasattr(values, "__arrow_array__") or hasattr(values, "__arrow_c_array__"):
        return as_column(pa.array(values))
    if hasattr(values, "__array__"):
        array = values if np.ma.isMaskedArray(values) else np.asarray(values)
        if array.ndim:
            return array.tolist() if array.dtype == object else array
    elif isinstance(values, Iterable) and not isinstance(values, _NOT_COLUMNS):
        return list(values)
    raise TypeError("each column of a dict must be a list, with one value for each row")


_NOT_COLUMNS = (str, bytes, bytearray, Mapping, set, frozenset)


def is_a(value: Any, library: str, *classes: str) -> bool:
    """As `isinstance`, for a library that is optional and slow to import."""
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in classes)


def _from_pandas(values: Any) -> Column:
    if isinstance(values.dtype, np.dtype):
        array = values.to_numpy()
        if array.dtype.kind in "Of" and (missing := np.asarray(values.isna())).any():
            array = np.ma.array(array, mask=missing)
        return as_column(array)
    is_mixed = values.dtype == "category" and "mixed" in values.dtype.categories.inferred_type
    if is_mixed or is_a(values.dtype, "pandas", "SparseDtype"):
        return _from_pandas(values.astype(object))
    return as_column(pa.array(values))


def _arrow_table(rows: Any) -> pa.Table:
    if isinstance(rows, pa.Table):
        return rows
    if isinstance(rows, pa.RecordBatch) or not hasattr(rows, "__arrow_c_stream__"):
        return pa.table(rows)
    # A stream's producer may fill one buffer again for each batch.
    stream = pa.RecordBatchReader.from_stream(rows)
    batches = (pa.record_batch([*map(detached, b.columns)], schema=b.schema) for b in stream)
    return pa.Table.from_batches(batches, stream.schema)
