"""A result as JSON text, made in pieces so small that other requests run between them."""

from collections.abc import Iterator

import pyarrow as pa
from pydantic_core import to_json

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.query.results import (
    LIST_ARRAYS,
    PayloadHandler,
    json_values,
    plain,
    struct_fields,
    union_members,
)

# A few milliseconds of work, during which no other Python thread runs.
_PIECE_BYTES = 256 << 10
_BYTES_PER_ITEM = 8


def json_rows(table: pa.Table, payload: PayloadHandler) -> Iterator[bytes]:
    """The pieces of a JSON list of the rows. A caller with a limit can stop after any piece."""
    yield b"["
    for index, batch in enumerate(batch for batch in table.to_batches() if batch.num_rows):
        if index:
            yield b","
        yield from _items(batch.to_struct_array(), payload)
    yield b"]"


def _items(array: pa.Array, payload: PayloadHandler) -> Iterator[bytes]:
    """The JSON of an array's items, with commas between them and no brackets around."""
    array = plain(array)
    pieces = _weight(array) // _PIECE_BYTES + 1
    if pieces > 1 and len(array) > 1:
        step = max(len(array) // (pieces + 1), 1)
        for start in range(0, len(array), step):
            if start:
                yield b","
            yield from _items(array[start : start + step], payload)
    elif pieces > 1 and array.null_count:
        yield b"null"
    elif pieces > 1 and isinstance(array, LIST_ARRAYS):
        yield b"["
        yield from _items(array.flatten(), payload)
        yield b"]"
    elif pieces > 1 and isinstance(array, pa.StructArray):
        for index, (name, field) in enumerate(
            zip(array.type.names, struct_fields(array), strict=True)
        ):
            yield (b"," if index else b"{") + to_json(name) + b":"
            yield from _items(field, payload)
        yield b"}"
    else:
        check_cancelled()
        yield to_json(list(json_values(array, payload)))[1:-1]


def _weight(array: pa.Array) -> int:
    """About the size of the JSON, which repeats names and spells out what Arrow keeps in bits."""
    array = plain(array)
    weight = len(array) * _BYTES_PER_ITEM
    if isinstance(array, pa.StructArray):
        names = sum(map(len, array.type.names))
        return weight + len(array) * names + sum(map(_weight, struct_fields(array)))
    if isinstance(array, pa.UnionArray):
        return sum(map(_weight, union_members(array).values()))
    return weight + (_weight(array.flatten()) if isinstance(array, LIST_ARRAYS) else array.nbytes)
