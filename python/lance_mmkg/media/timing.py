"""Turning the timestamps that real files have into times that only go forward."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av

from lance_mmkg.errors import MediaError

MAX_HOURS = 100
# Streams of one recording start and end a little apart. More than this is meant.
SLACK = Fraction(1, 2)
LONGEST_PAUSE = 10


class Clock:
    """Times a stream's frames: it fills in a missing time, and goes on where time starts again."""

    def __init__(self) -> None:
        self._next: Fraction | None = None
        self._shift = Fraction(0)

    def time(self, stated: Fraction | None, duration: Fraction) -> Fraction:
        """When the next frame starts."""
        if stated is None:
            time = self._next or Fraction(0)
        else:
            if self._next is not None and stated + self._shift < self._next - duration - SLACK:
                self._shift = self._next - stated
            time = stated + self._shift
        self._next = time + duration
        return time


class Splices:
    """Closes the jumps in time of a broadcast or of joined files, by one amount for all streams."""

    def __init__(self) -> None:
        self._latest_shift = Fraction(0)
        self._shifts: dict[int, Fraction] = {}
        self._ends: dict[int, Fraction] = {}

    def mend(self, packet: av.Packet) -> None:
        if packet.dts is None or packet.pts is None:
            return
        index, time = packet.stream.index, packet.dts * packet.time_base
        shift = self._shifts.get(index, self._latest_shift)
        if index in self._ends and not self._follows(index, time + shift):
            if not self._follows(index, time + self._latest_shift):
                self._latest_shift = max(self._ends.values()) - time
            shift = self._latest_shift
        self._shifts[index] = shift
        self._ends[index] = time + shift + (packet.duration or 0) * packet.time_base
        if (packet.pts - packet.dts) * packet.time_base > LONGEST_PAUSE:
            packet.pts = packet.dts
        packet.dts += round(shift / packet.time_base)
        packet.pts += round(shift / packet.time_base)

    def _follows(self, index: int, time: Fraction) -> bool:
        return self._ends[index] - SLACK < time < max(self._ends.values()) + LONGEST_PAUSE


class Leaps:
    """Forgets a timestamp that leaps far past the stated end: it is damage, and not a pause."""

    def __init__(self, duration: float) -> None:
        self._duration = duration
        self._first_and_last: dict[int, tuple[float, float]] = {}

    def mend(self, packet: av.Packet) -> None:
        if packet.pts is None:
            return
        time = packet.pts * float(packet.time_base)
        first, last = self._first_and_last.get(packet.stream.index, (time, time))
        if time > max(first + self._duration, last) + LONGEST_PAUSE:
            packet.pts = packet.dts = None
        else:
            self._first_and_last[packet.stream.index] = first, time


def stamp_reader(format_name: str, stream: Any) -> Callable[[Any], int | None]:
    """Where a frame's time is. For what a container does not store, FFmpeg's guess may be wild."""
    if stream.type == "video" and format_name in ("avi", "asf"):  # Only decoding times are stored.
        return lambda frame: frame.dts
    if stream.type == "audio" and format_name == "ogg":  # It runs from its start with no gaps.
        start = iter([stream.start_time])
        return lambda _: next(start, None)
    return lambda frame: frame.pts


def check_length(seconds: float | Fraction) -> None:
    """Refuse a length that only a false timestamp would give."""
    if seconds > MAX_HOURS * 3600:
        raise MediaError(f"it is longer than the limit of {MAX_HOURS} hours")
