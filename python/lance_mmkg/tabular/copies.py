"""Arrow wraps numpy's memory without copying it, so what we keep must be copied."""

from copy import deepcopy
from typing import Any

import pyarrow as pa


def detached(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A copy that stays as it is when the memory under `values` is written again."""
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array([detached(chunk) for chunk in values.chunks], values.type)
    if pa.types.is_dictionary(values.type) and pa.types.is_primitive(values.type.value_type):
        indices, dictionary = detached(values.indices), detached(values.dictionary)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=values.type.ordered)
    return pa.concat_arrays([values])


def copied(value: Any) -> Any:
    """A query's parameter as it is now, whatever is done to it later."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [copied(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return detached(value)
    return deepcopy(value) if hasattr(value, "dtype") or isinstance(value, set) else value
