"""One column as an Arrow array."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain, repeat
from operator import attrgetter, is_
from reprlib import repr as brief
from types import NoneType
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.tabular.casts import Rule, UnfitError, as_lists, cast, is_bytes, is_list
from lance_mmkg.tabular.columns import Column, as_column

Target: TypeAlias = pa.DataType | None
Reader: TypeAlias = Callable[[list[Any], Target], pa.Array | pa.ChunkedArray]

UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, ArithmeticError, RecursionError)

_EXACT_IN_ANY_FLOAT = 2**11


class BadRowError(ValueError):
    """The first row that cannot be converted. The message follows the name of its column."""

    def __init__(self, row: int, cause: Exception) -> None:
        super().__init__(cause if isinstance(cause, UnfitError) else f"cannot be read: {cause}")
        self.row = row


def convert(values: Column, target: Target = None, rule: Rule | None = None) -> pa.ChunkedArray:
    """A column as `target`, or else as the type that holds it. Raises `BadRowError`."""
    try:
        return _convert(values, target, rule)
    except MemoryError:
        raise
    except UNCONVERTIBLE as error:
        cause = error
    # Arrow's errors name no row, so it is found by halving. With no target, a value may be at
    # fault only beside those before it.
    first, end = 0, len(values)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            _convert(values[first if target else 0 : middle], target, rule)
            first = middle
        except UNCONVERTIBLE:
            end = middle
    try:
        _convert(values[first if target else 0 : end], target, rule)
    except UNCONVERTIBLE as error:
        cause = error
    raise BadRowError(first, cause) from cause


def _convert(values: Column, target: Target, rule: Rule | None = None) -> pa.ChunkedArray:
    if isinstance(values, list):
        array = _from_objects(values, target)
        if array is None:
            return _by_kind(values, target, rule)
    else:
        array = _from_numpy(values, target) if isinstance(values, np.ndarray) else values
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    if target is None:
        return pa.chunked_array(chunks, array.type)
    return pa.chunked_array([cast(chunk, target, rule) for chunk in chunks], target)


def _from_objects(values: list[Any], target: Target) -> pa.Array | pa.ChunkedArray | None:
    """None if they are of several kinds."""
    if str in map(type, values[:8]):
        # The commonest column, and one that Arrow calls text only if all of it is.
        with suppress(*UNCONVERTIBLE):
            if (text := pa.array(values)).type == pa.string():
                return text
    read, *others = set(map(_reader, set(map(type, values)) - {NoneType})) or {_missing}
    if others or (read is _datetimes and len(set(map(_is_aware, filter(None, values)))) > 1):
        return None
    return read(values, target)


def _whole(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Parts end to end, in a type that holds them all."""
    schemas = [pa.schema({"value": kind}) for kind in dict.fromkeys(part.type for part in parts)]
    common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.chunked_array([cast(c, common) for part in parts for c in part.chunks], common)


def _by_kind(values: list[Any], target: Target, rule: Rule | None) -> pa.ChunkedArray:
    """Convert each kind of object apart. Given a mixture, Arrow forces all into one's type."""
    groups: dict[tuple[Reader, bool], list[int]] = defaultdict(list)
    for row, value in enumerate(values):
        kind: type = type(value)
        is_nan = kind is float and target is None and value != value
        groups[_missing if is_nan else _reader(kind), _is_aware(value)].append(row)
    parts = []
    for (read, _), rows in groups.items():
        given = [None] * len(rows) if read is _missing else [values[row] for row in rows]
        parts.append(_convert(given, target, rule))
    return _joined(parts).take(np.argsort(np.concatenate(list(groups.values())), kind="stable"))


def _is_aware(value: Any) -> bool:
    return getattr(value, "tzinfo", None) is not None


def _from_numpy(values: np.ndarray, target: Target) -> pa.Array | pa.ChunkedArray:
    mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    if values.ndim > 1:
        rows, size, *rest = values.shape
        items = _whole(_convert(values.reshape(rows * size, *rest), _item_type(target)))
        absent = None if mask is None else pa.array(mask.reshape(rows, -1).all(1))
        return pa.FixedSizeListArray.from_arrays(items, size, mask=absent)
    if values.dtype.kind == "S":
        return _fixed_width_bytes(values, target)
    if values.dtype.kind in "OTUV":
        return _convert(values.tolist(), None)
    array = np.ma.getdata(values).astype(values.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind in "Mm":
        return _numpy_times(array, mask)
    return pa.array(array, mask=mask)


def _fixed_width_bytes(values: np.ndarray, target: Target) -> pa.Array:
    """numpy pads these with zero bytes, and drops all that a value ends in when it is read."""
    width, items = values.itemsize, values.tolist()
    if target == pa.binary(width):
        items = [None if item is None else item.ljust(width, b"\0") for item in items]
    elif any(item is not None and len(item) < width for item in items):
        raise UnfitError(
            f"ends in zero bytes, which numpy's {values.dtype} cannot tell from its padding; "
            "give a list of bytes"
        )
    return _bytes(items, target)


def _numpy_times(values: np.ndarray, mask: np.ndarray | None) -> pa.Array:
    """Arrow knows four of numpy's units, and takes a unit of 10 ms for 1 ms."""
    unit, _ = np.datetime_data(values.dtype)
    known = {"ms": "ms", "us": "us"}.get(unit, "ns" if unit in ("ns", "ps", "fs", "as") else "s")
    plain = values.astype(f"{values.dtype.kind}8[{known}]", casting="same_kind", copy=False)
    if plain is not values and not np.array_equal(plain.astype(values.dtype), values, True):
        raise UnfitError(f"cannot hold this {values.dtype} exactly")
    times = pa.array(plain, mask=mask)
    return cast(times, pa.date32()) if values.dtype == "M8[D]" else times


def _item_type(target: Target) -> Target:
    return target.value_type if target and is_list(target) else None


# Each reader takes objects of one kind, and None.


def _missing(values: list[Any], target: Target) -> pa.Array:
    return pa.nulls(len(values))


def _plain(kind: Target) -> Reader:
    return lambda values, target: pa.array(values, kind)


def _bytes(values: list[Any], target: Target) -> pa.Array | pa.ChunkedArray:
    kind = pa.large_binary() if target and is_bytes(target) else pa.binary()
    with suppress(TypeError):
        return pa.array(values, kind)
    return pa.array([None if value is None else memoryview(value) for value in values], kind)


def _integers(values: list[Any], target: Target) -> pa.Array:
    for kind in (pa.int64(), pa.uint64()):
        with suppress(OverflowError):
            return pa.array(values, kind)
    return pa.array([None if value is None else Decimal(value) for value in values])


def _decimals(values: list[Any], target: Target) -> pa.Array:
    return pa.array(values, from_pandas=True)


def _uuids(values: list[Any], target: Target) -> pa.Array:
    return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(pa.uuid())


def _datetimes(values: list[Any], target: Target) -> pa.Array:
    times = pa.array(values)
    if any(getattr(value, "nanosecond", 0) for value in values):
        return pa.array(values, pa.timestamp("ns", times.type.tz))
    return times


def _timedeltas(values: list[Any], target: Target) -> pa.Array:
    is_fine = any(getattr(value, "nanoseconds", 0) for value in values)
    return pa.array(values, pa.duration("ns" if is_fine else "us"))


def _times_of_day(values: list[Any], target: Target) -> pa.Array:
    if any(map(_is_aware, values)):
        raise UnfitError("cannot hold the time zone of a time of day")
    return pa.array(values)


def _numpy_scalars(values: list[Any], target: Target) -> pa.Array | pa.ChunkedArray:
    return _skipping_none(values, lambda given: _convert(np.array(given), None))


def _arrow_scalars(values: list[Any], target: Target) -> pa.Array | pa.ChunkedArray:
    return _skipping_none(values, pa.array)


def _dicts(values: list[Any], target: Target) -> pa.Array:
    names = dict.fromkeys(chain.from_iterable(filter(None, values)))
    if not all(isinstance(name, str) for name in names):
        raise UnfitError("has a key that is not text")
    known = {f.name: f.type for f in target} if isinstance(target, pa.StructType) else {}
    children = [
        _whole(_convert([value.get(name) if value else None for value in values], known.get(name)))
        for name in names
    ]
    if not children:
        return pa.array(values, pa.struct([]))
    return pa.StructArray.from_arrays(children, list(names), mask=_is_none(values))


def _sequences(values: list[Any], target: Target) -> pa.Array | pa.ChunkedArray:
    item = _item_type(target)
    first = next(chain.from_iterable(filter(None, values)), None)
    if pa.types.is_floating(item) if item else isinstance(first, float):
        # Arrow reads vectors several times faster, but hides which numbers were integers.
        with suppress(*UNCONVERTIBLE):
            vectors = pa.array(values, pa.list_(pa.float64()))
            numbers = pc.list_flatten(vectors).to_numpy()
            if max(-numbers.min(), numbers.max()) <= _EXACT_IN_ANY_FLOAT:
                return vectors
    return _nested(values, _convert(list(chain.from_iterable(filter(None, values))), item))


def _arrays(values: list[Any], target: Target) -> pa.Array:
    rows, item = [value for value in values if value is not None], _item_type(target)
    if set(map(type, rows)) == {np.ndarray} and len(set(map(attrgetter("dtype"), rows))) == 1:
        items = _convert(as_column(np.concatenate(rows)), item)
    else:
        parts = _joined([_convert(as_column(row), item) for row in rows])
        items = pa.chunked_array([pa.concat_arrays(parts.chunks)])
    return _nested(values, items)


def _nested(values: list[Any], items: pa.ChunkedArray) -> pa.Array:
    lengths = np.array([0 if value is None else len(value) for value in values])
    return as_lists(_whole(items), lengths, _is_none(values))


def _is_none(values: list[Any]) -> pa.Array | None:
    mask = np.fromiter(map(is_, values, repeat(None)), bool, len(values))
    return pa.array(mask) if mask.any() else None


def _skipping_none(values: list[Any], read: Callable[[list[Any]], Any]) -> Any:
    present = np.array([value is not None for value in values])
    given = read([value for value in values if value is not None])
    return given.take(pa.array(present.cumsum() - 1, mask=~present))


def _unknown(values: list[Any], target: Target) -> pa.Array:
    value = next(value for value in values if value is not None)
    raise UnfitError(f"cannot take the {type(value).__name__} {brief(value)}")


_READERS: tuple[tuple[type | tuple[type, ...], Reader], ...] = (
    (str, _plain(pa.string())),
    ((bytes, bytearray, memoryview, pa.Buffer), _bytes),
    (bool, _plain(pa.bool_())),
    (int, _integers),
    (float, _plain(pa.float64())),
    (Decimal, _decimals),
    (UUID, _uuids),
    (datetime, _datetimes),
    (date, _plain(pa.date32())),
    (time, _times_of_day),
    (timedelta, _timedeltas),
    (pa.Scalar, _arrow_scalars),
    (Mapping, _dicts),
    ((list, tuple, set, frozenset, range), _sequences),
)


@cache
def _reader(kind: type) -> Reader:
    if kind.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return _missing
    for classes, read in _READERS:
        if issubclass(kind, classes):
            return read
    if issubclass(kind, np.generic):
        # One for each class, since numpy too forces a mixture into one type.
        return lambda values, target: _numpy_scalars(values, target)
    return _arrays if issubclass(kind, Iterable) and hasattr(kind, "__len__") else _unknown
