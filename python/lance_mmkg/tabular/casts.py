"""Arrow to Arrow, refusing what would become another value.

Only floats are rounded: to the nearest value of a narrower float.
"""

from collections.abc import Callable
from reprlib import repr as brief
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

Rule: TypeAlias = Callable[[pa.Array], pa.Array]
"""What one column makes of values before they are cast, such as seconds for a time."""

_EXACT_NUMBER = pa.decimal256(76, 0)
_UTC = (None, "UTC", "Etc/UTC", "+00:00")


class UnfitError(ValueError):
    """A value cannot be stored. The message follows the name of its column."""


def refuse(values: pa.Array, mask: pa.Array, problem: str) -> None:
    """Raise for the first of `values` where `mask` is true. It takes the place of `{}`."""
    if mask.true_count:
        raise UnfitError(problem.replace("{}", brief(values.filter(mask)[0].as_py())))


def is_text(kind: pa.DataType) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_bytes(kind: pa.DataType) -> bool:
    tests = types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary
    return any(test(kind) for test in tests)


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType
    return isinstance(kind, (*lists, pa.LargeListViewType))


def is_number(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def cast(values: pa.Array, target: pa.DataType, rule: Rule | None = None) -> pa.Array:
    """`values` as `target`. NaN, and blank text, are null in a column that cannot hold them."""
    if values.type == target and rule is None:
        return values
    values = _decoded(values)
    if rule and values.null_count < len(values):
        values = rule(values)
    if values.type == target:
        return values
    if types.is_dictionary(target):
        return cast(values, target.value_type).dictionary_encode().cast(target)
    if isinstance(values.type, pa.BaseExtensionType) and values.null_count < len(values):
        if isinstance(target, pa.BaseExtensionType) or "pandas" in values.type.extension_name:
            raise _mismatch(values, target)
        return cast(values.storage, target)
    if isinstance(target, pa.BaseExtensionType):
        return target.wrap_array(cast(values, target.storage_type))
    if types.is_floating(values.type) and not types.is_floating(target):
        values = without_nan(values)
    elif is_text(values.type) and not is_text(target):
        values = trimmed(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    return _cast_values(values, target)


def all_finite(floats: pa.Array) -> bool:
    """Whether none is null, NaN or infinite. numpy tells several times faster than Arrow."""
    return not floats.null_count and bool(np.isfinite(floats.to_numpy()).all())


def without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values)


def trimmed(text: pa.Array) -> pa.Array:
    """Text without the space around it, and null where it is blank."""
    text = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def as_lists(items: pa.Array, lengths: np.ndarray, mask: pa.Array | None = None) -> pa.Array:
    offsets = np.concatenate([[0], lengths.cumsum()])
    if len(items) < 2**31:
        return pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=mask)
    return pa.LargeListArray.from_arrays(offsets, items, mask=mask)


def _decoded(values: pa.Array) -> pa.Array:
    if types.is_run_end_encoded(values.type):
        return _decoded(pc.run_end_decode(values))
    if not types.is_dictionary(values.type):
        return values
    dictionary = values.dictionary
    if types.is_string_view(dictionary.type):  # Polars's categories, which `take` does not know.
        dictionary = dictionary.cast(pa.large_string())
    return dictionary.take(values.indices)


def _cast_values(values: pa.Array, target: pa.DataType) -> pa.Array:
    source = values.type
    if is_list(source) and is_list(target):
        return _lists(values, target)
    if types.is_struct(source) and types.is_struct(target):
        return _structs(values, target)
    if (is_text(source) and is_text(target)) or (is_bytes(source) and is_bytes(target)):
        return values.cast(target)
    if is_number(target) or types.is_boolean(target):
        if is_text(source):
            return _parsed_numbers(values, target)
        if is_number(source) or types.is_boolean(source):
            return _numbers(values, target)
    if types.is_temporal(target):
        return _times(values, target)
    raise _mismatch(values, target)


def _mismatch(values: pa.Array, target: pa.DataType, advice: str = "") -> UnfitError:
    advice = "give text" if is_text(target) else advice
    advice = "give the bytes themselves" if is_bytes(target) else advice
    kind = "text" if is_text(values.type) else values.type
    given = f"the {kind} {brief(values.drop_null()[:1].to_pylist())[1:-1]}"
    return UnfitError(f"holds {target} and cannot take {given}{advice and '; '}{advice}")


def _lists(values: pa.Array, target: pa.DataType) -> pa.Array:
    lengths = pc.list_value_length(values)
    mask = values.is_null() if values.null_count else None
    if types.is_fixed_size_list(target):
        size = target.list_size
        problem = f"has {{}} dimensions, and this graph's has {size}"
        refuse(lengths, pc.not_equal(lengths, pa.scalar(size, lengths.type)), problem)
        if types.is_fixed_size_list(values.type):
            items = values.values.slice(values.offset * size, len(values) * size)
        else:
            items = values.flatten()
        if len(items) == len(values) * size:
            items = cast(items, target.value_type)
            return pa.FixedSizeListArray.from_arrays(items, type=target, mask=mask)
    items = cast(values.flatten(), target.value_type)
    return as_lists(items, lengths.fill_null(0).to_numpy(), mask).cast(target)


def _structs(values: pa.StructArray, target: pa.StructType) -> pa.Array:
    given = dict(zip(values.type.names, values.flatten(), strict=True))
    for name in values.type.names:
        if name not in target.names:
            raise UnfitError(f"has no field {name!r}")
    absent = pa.nulls(len(values))
    children = [cast(given.get(field.name, absent), field.type) for field in target]
    return pa.StructArray.from_arrays(children, fields=list(target), mask=values.is_null())


def _parsed_numbers(text: pa.Array, target: pa.DataType) -> pa.Array:
    if not types.is_floating(target):
        # Arrow reads 0xFF as the int8 -1.
        refuse(text, pc.starts_with(text, "0x", ignore_case=True), "cannot take the text {}")
        return text.cast(target)
    floats = text.cast(pa.float64())
    overflowed = pc.and_(pc.is_inf(floats), pc.match_substring_regex(text, r"\d"))
    refuse(text, overflowed, f"holds {target}, in which {{}} would be infinite")
    return cast(floats, target)


def _numbers(values: pa.Array, target: pa.DataType) -> pa.Array:
    source = values.type
    if types.is_integer(source) and types.is_integer(target):
        return values.cast(target)
    if types.is_boolean(source):
        return cast(values.cast(pa.int8()), target)
    if types.is_boolean(target):
        whole = cast(values, pa.int64())
        refuse(values, pc.invert(pc.is_in(whole, pa.array([0, 1, None]))), "cannot take {}")
        return whole.cast(target)
    if types.is_floating(source):
        return _from_floats(values, target)
    if not types.is_floating(target):
        return (values.cast(_EXACT_NUMBER) if types.is_integer(source) else values).cast(target)
    if types.is_integer(source):
        floats = _from_floats(values.cast(pa.float64(), safe=False), target)
        again = floats.cast(pa.float64()).cast(source, safe=False)
    else:  # Through text, since Arrow's direct cast is not correctly rounded.
        floats = _from_floats(values.cast(pa.string()).cast(pa.float64()), target)
        again = _from_floats(floats, source)
    refuse(values, pc.not_equal(again, values), f"holds {target}, which would round {{}}")
    return floats


def _from_floats(values: pa.Array, target: pa.DataType) -> pa.Array:
    if types.is_decimal(target):
        return values.cast(pa.string()).cast(target)
    if types.is_integer(target):
        # pandas turns integers into floats beside a missing value, and loses their last digits.
        exact_below = 2.0 ** {16: 11, 32: 24, 64: 53}[values.type.bit_width]
        values = values.cast(pa.float64())
        problem = "cannot take the float {}, which may have lost digits; give it as an integer"
        refuse(values, pc.greater_equal(pc.abs(values), exact_below), problem)
        return values.cast(target)
    narrowed = values.cast(target)
    if target.bit_width < values.type.bit_width and not all_finite(narrowed):
        problem = f"holds {target}, in which {{}} would be infinite"
        refuse(values, pc.and_(pc.is_inf(narrowed), pc.is_finite(values)), problem)
    return narrowed


def _times(values: pa.Array, target: pa.DataType) -> pa.Array:
    source = values.type
    if is_text(source):
        return values.cast(target)
    if is_number(source):
        if getattr(target, "unit", None) != "s" or types.is_time(target):
            raise _mismatch(values, target, "a number has no unit, so give a time")
        return cast(values, pa.int64()).cast(target)
    families = types.is_duration, types.is_time, types.is_temporal
    if any(belongs(source) != belongs(target) for belongs in families):
        raise _mismatch(values, target)
    zones = getattr(source, "tz", None), getattr(target, "tz", None)
    if None in zones and not all(zone in _UTC for zone in zones):
        raise _mismatch(values, target, "give a time zone to both or to neither")
    times = values.cast(target)
    if types.is_date(target):
        refuse(values, pc.not_equal(times.cast(source), values), "holds dates, not the time {}")
    return times
