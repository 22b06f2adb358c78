"""Query results as uncopied buffers and as JSON values."""

import math
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from lance_mmkg.errors import QueryError

PayloadHandler = Callable[[pa.Buffer], Any]


def payload_buffers(column: pa.ChunkedArray) -> list[pa.Buffer | None]:
    """The payloads of a result's column, uncopied. `column[i]` and `to_pylist` both copy."""
    found: list[pa.Buffer | None] = []
    for chunk in column.cast(pa.large_binary()).chunks:
        _, offsets, data = chunk.buffers()
        bounds = memoryview(offsets).cast("q")[chunk.offset :]
        payloads = (data[bounds[n] : bounds[n + 1]] for n in range(len(chunk)))
        valid = chunk.is_valid().to_pylist() if chunk.null_count else [True] * len(chunk)
        found += (payload if ok else None for payload, ok in zip(payloads, valid, strict=True))
    return found


def _size(payload: pa.Buffer) -> dict[str, int]:
    return {"bytes": payload.size}


def to_json_rows(table: pa.Table, payload: PayloadHandler = _size) -> list[dict[str, Any]]:
    """The rows as values that `json.dumps` accepts.

    Times become ISO 8601 text, durations seconds, and NaN and infinities null. Each payload, at
    any depth, becomes what `payload` makes of its bytes: by default, its size.
    """
    names, columns = table.column_names, [_values(column, payload) for column in table.columns]
    try:
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    except OverflowError as error:
        raise QueryError("the result holds a time outside the years 1 to 9999") from error


def _values(column: pa.ChunkedArray, payload: PayloadHandler) -> Iterator[Any]:
    if column.type == pa.large_binary():
        return (None if found is None else payload(found) for found in payload_buffers(column))
    return (_from_scalar(value, payload) for value in column)


def _from_scalar(scalar: pa.Scalar, payload: PayloadHandler) -> Any:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.StringScalar):  # In pyarrow, a kind of BinaryScalar.
        return scalar.as_py()
    if isinstance(scalar, pa.BinaryScalar):
        return payload(scalar.as_buffer())
    if isinstance(scalar, pa.StructScalar):
        return {name: _from_scalar(value, payload) for name, value in scalar.items()}
    if isinstance(scalar, pa.ListScalar):
        if pa.types.is_primitive(scalar.values.type):
            return [_from_python(value) for value in scalar.values.to_pylist()]
        return [_from_scalar(value, payload) for value in scalar.values]
    if isinstance(scalar, pa.DictionaryScalar | pa.UnionScalar):
        return _from_scalar(scalar.value, payload)
    return _from_python(scalar.as_py())


def _from_python(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    return value.total_seconds() if isinstance(value, timedelta) else str(value)
