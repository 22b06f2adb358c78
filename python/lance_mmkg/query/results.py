"""Query results as uncopied buffers and as JSON values."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import QueryError

PayloadHandler = Callable[[pa.Buffer], Any]

LIST_ARRAYS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)

# Enough for `filetype` to tell every format that it knows.
SIGNATURE_BYTES = 8192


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


def payload_size(payload: pa.Buffer) -> dict[str, int]:
    """What stands for a payload where its bytes are of no use."""
    return {"bytes": payload.size}


def content_type(payload: memoryview) -> str:
    """The type of a picture, video or sound. Anything else is opaque, so no browser runs it."""
    import filetype

    found = filetype.guess_mime(bytes(payload[:SIGNATURE_BYTES])) or ""
    if not found.startswith(("image/", "video/", "audio/")):
        return "application/octet-stream"
    return found.replace("/x-wav", "/wav")


def with_vector_sizes(table: pa.Table) -> pa.Table:
    """The table with `{"dimensions": 768}` for each vector in a node. A column of them stays."""
    # Combining a column of payloads would copy them all.
    columns = [_sized(c.combine_chunks()) if _holds_vector(c.type) else c for c in table.columns]
    return pa.table(columns, table.column_names)


def _sized(array: pa.Array, is_property: bool = False) -> pa.Array:
    kind = array.type
    if not _holds_vector(kind):
        return array
    if isinstance(array, pa.UnionArray):
        codes, members = _type_codes(array).to_numpy(), union_members(array)
        places = np.zeros(len(array), np.int32)
        for code, member in members.items():
            places[codes == code] = np.arange(len(member))
        sized = [_sized(member, is_property) for member in members.values()]
        return pa.UnionArray.from_dense(
            pa.array(codes), pa.array(places), sized, None, list(members)
        )
    nulls = array.is_null()
    if isinstance(array, pa.StructArray):
        fields = [_sized(field, is_property=True) for field in struct_fields(array)]
        return pa.StructArray.from_arrays(fields, kind.names, mask=nulls)
    if isinstance(array, pa.ListArray | pa.LargeListArray):
        offsets = np.cumsum([0, *pc.list_value_length(array).fill_null(0).to_pylist()])
        return pa.LargeListArray.from_arrays(offsets, _sized(array.flatten()), mask=nulls)
    if is_property and isinstance(array, pa.FixedSizeListArray):
        return pa.StructArray.from_arrays([pc.list_value_length(array)], ["dimensions"], mask=nulls)
    return array


def _holds_vector(kind: pa.DataType) -> bool:
    if pa.types.is_fixed_size_list(kind):
        return pa.types.is_floating(kind.value_type)
    return any(_holds_vector(kind.field(at).type) for at in range(kind.num_fields))


def to_json_rows(table: pa.Table, payload: PayloadHandler = payload_size) -> list[dict[str, Any]]:
    """The rows as values that `json.dumps` accepts. See `json_values`."""
    batches = (batch.to_struct_array() for batch in table.to_batches())
    return list(chain.from_iterable(json_values(rows, payload) for rows in batches))


def json_values(array: pa.Array, payload: PayloadHandler = payload_size) -> Iterable[Any]:
    """An array's items as values that `json.dumps` accepts.

    Times and durations in months become ISO 8601 text, other durations seconds, and NaN and
    infinities null. Decimals become text, since readers of JSON round numbers, and binary ids
    become hexadecimal. Each payload, at any depth and in the order of the rows, becomes what
    `payload` makes of its bytes.
    """
    array, types = plain(array), pa.types
    kind = array.type
    if types.is_struct(kind):
        return _structs(array, payload)
    if types.is_union(kind):
        members = {
            code: iter(json_values(member, payload))
            for code, member in union_members(array).items()
        }
        return (next(members[code]) for code in _type_codes(array).to_pylist())
    if isinstance(array, LIST_ARRAYS):
        items = iter(json_values(array.flatten(), payload))
        lengths = pc.list_value_length(array).to_pylist()
        return (None if length is None else list(islice(items, length)) for length in lengths)
    if types.is_large_binary(kind):
        buffers = payload_buffers(pa.chunked_array([array]))
        return (None if found is None else payload(found) for found in buffers)
    if types.is_floating(kind):
        numbers = array.cast(pa.float64())
        finite = pc.is_finite(numbers)
        if finite.false_count:
            numbers = pc.if_else(finite, numbers, pa.nulls(len(numbers), numbers.type))
        return numbers.to_pylist()
    if kind == pa.duration("ns"):
        return (None if n is None else n / 10**9 for n in array.cast(pa.int64()).to_pylist())
    try:
        if kind == pa.timestamp("us") or getattr(kind, "unit", None) == "ns":
            return _iso_times(array)
        values = array.to_pylist()
    except OverflowError as error:
        raise QueryError("the result holds a time outside the years 1 to 9999") from error
    as_they_are = types.is_integer(kind) or types.is_boolean(kind) or types.is_string(kind)
    return values if as_they_are else map(_from_python, values)


def plain(array: pa.Array) -> pa.Array:
    """The same items with no dictionary or extension type, and a map as a list of entries."""
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    if isinstance(array, pa.ExtensionArray) and array.type != pa.uuid():
        return plain(array.storage)
    if isinstance(array, pa.MapArray):
        return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    return array


def struct_fields(array: pa.StructArray) -> list[pa.Array]:
    """As `flatten`, which cannot take a union. Where the engine's struct is null, so is that."""
    if any(pa.types.is_union(field.type) for field in array.type):
        return [array.field(at) for at in range(array.type.num_fields)]
    return array.flatten()


def union_members(array: pa.UnionArray) -> dict[int, pa.Array]:
    """The items of each of a union's types, in order, by the type's code."""
    codes = _type_codes(array)
    return {
        code: array.filter(pc.equal(codes, code)).field(at)
        for at, code in enumerate(array.type.type_codes)
    }


def _type_codes(array: pa.UnionArray) -> pa.Array:
    # `array.type_codes` ignores a slice's offset.
    return pa.Array.from_buffers(
        pa.int8(), len(array), [None, array.buffers()[1]], offset=array.offset
    )


def _structs(array: pa.StructArray, payload: PayloadHandler) -> Iterator[dict[str, Any] | None]:
    names = array.type.names
    valid = array.is_valid().to_pylist() if array.null_count else [True] * len(array)
    fields = [json_values(field, payload) for field in struct_fields(array)]
    for ok, *values in zip(valid, *fields, strict=True):
        yield dict(zip(names, values, strict=True)) if ok else None


def _iso_times(times: pa.Array) -> list[str | None]:
    """As `isoformat`, but several times faster, and without stopping at microseconds."""
    text = pc.replace_substring(times.cast(pa.string()), " ", "T")
    if times.type.unit == "ns":
        text = pc.replace_substring(text, ".000000000", "")
        text = pc.replace_substring_regex(text, r"(\.\d{6})000", r"\1")
    else:
        pc.min_max(times).as_py()  # Raises for a year that Python cannot hold.
        text = pc.replace_substring(text, ".000000", "")
    if getattr(times.type, "tz", None):
        text = pc.replace_substring(text, "Z", "+0000")
        text = pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r"\1:\2")
    return text.to_pylist()


def _from_python(value: Any) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, pa.MonthDayNano):
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds) / 10**9:f}S"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    return value.total_seconds() if isinstance(value, timedelta) else str(value)
