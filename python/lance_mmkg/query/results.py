"""Query results as JSON values."""

import math
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

PayloadHandler = Callable[[pa.Buffer], Any]


def _size(payload: pa.Buffer) -> dict[str, int]:
    return {"bytes": payload.size}


def to_json_rows(table: pa.Table, payload: PayloadHandler = _size) -> list[dict[str, Any]]:
    """The rows as values that `json.dumps` accepts.

    Times become ISO 8601 text, durations seconds, and NaN and infinities null. Each payload, at
    any depth, becomes what `payload` makes of its uncopied bytes: by default, its size.
    """
    names = table.column_names
    return [
        {name: _from_scalar(value, payload) for name, value in zip(names, row, strict=True)}
        for row in zip(*table.columns, strict=True)
    ]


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
