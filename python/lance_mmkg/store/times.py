"""The ways to give a time: seconds, hh:mm:ss, a duration or a timestamp."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from lance_mmkg.tabular.casts import cast, is_number, is_text, refuse, trimmed, without_nan

_TIME = pa.timestamp("us")
_CLOCK = (
    r"^(?:(?P<days>\d+) days?,? )?"
    r"(?:(?P<hours>\d+):(?P<minutes>[0-5]?\d)|(?P<only_minutes>\d+))"
    r":(?P<seconds>[0-5]?\d(?:[.,]\d+)?)$"
)
_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "only_minutes": 60, "seconds": 1}
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_DATE = r"^\d{4}-\d\d-\d\d"
_EPOCH = datetime(1970, 1, 1)
_FIRST, _LAST = ((time - _EPOCH).total_seconds() for time in (datetime.min, datetime(9999, 12, 31)))


def media_time(values: pa.Array) -> pa.Array:
    """An offset in a source, to the nearest microsecond, as a timestamp."""
    if is_text(values.type):
        text = trimmed(values)
        is_date = pc.match_substring_regex(text, _DATE)
        offsets = _from_seconds(duration_seconds(pc.if_else(is_date, None, text)))
        return pc.coalesce(offsets, pc.if_else(is_date, text, None).cast(_TIME))
    if is_number(values.type):
        return _from_seconds(values)
    if types.is_time(values.type):
        values = values.cast(pa.time64("ns")).view(pa.duration("ns"))
    if types.is_duration(values.type) or types.is_timestamp(values.type):
        values = values.view(pa.timestamp(values.type.unit))
        if values.type.unit == "ns":
            values = pc.round_temporal(values, unit="microsecond")
    return _within_calendar(cast(values, _TIME))


def epoch_time(values: pa.Array) -> pa.Array:
    """A date and time, for which a number is seconds since 1970."""
    if not is_number(values.type):
        return _within_calendar(cast(values, pa.timestamp("us", "UTC")))
    return _from_seconds(without_nan(values) if types.is_floating(values.type) else values)


def duration_seconds(values: pa.Array) -> pa.Array:
    """A length of time in seconds."""
    if types.is_duration(values.type) or types.is_time(values.type):
        return pc.divide(media_time(values).cast(pa.int64()).cast(pa.float64()), 1e6)
    if not is_text(values.type):
        return values
    text = trimmed(values)
    is_plain, clock = pc.match_substring_regex(text, _NUMBER), pc.extract_regex(text, _CLOCK)
    refuse(text, pc.and_not(clock.is_null(), is_plain), "{} is neither seconds nor hh:mm:ss")
    seconds = pa.scalar(0.0)
    for name, digits in zip(clock.type.names, clock.flatten(), strict=True):
        count = pc.replace_substring(pc.utf8_lpad(digits, 1, "0"), ",", ".").cast(pa.float64())
        seconds = pc.add(seconds, pc.multiply(count, _SECONDS_IN[name]))
    return pc.coalesce(seconds, cast(pc.if_else(is_plain, text, None), pa.float64()))


def _from_seconds(values: pa.Array) -> pa.Array:
    floats = values.cast(pa.float64(), safe=False)
    missing = floats.is_null().to_numpy(zero_copy_only=False) if floats.null_count else None
    seconds = (floats if missing is None else floats.fill_null(0)).to_numpy()
    if not _FIRST <= seconds.min() <= seconds.max() <= _LAST:
        refuse(floats, pc.invert(pc.is_finite(floats)), "is not a finite number")
        outside = pa.array((seconds < _FIRST) | (seconds > _LAST))
        refuse(values, outside, "is in seconds, and {} is outside the years 1 to 9999")
    # Apart, since a large count of microseconds would not fit a float.
    fraction, whole = np.modf(seconds)
    microseconds = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    return pa.array(microseconds, _TIME, mask=missing)


def _within_calendar(times: pa.Array) -> pa.Array:
    """Python has no datetime for the rest, so no reader could show them."""
    _from_seconds(pc.divide(times.view(pa.int64()), 10**6))
    return times
