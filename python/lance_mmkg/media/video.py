"""A source's pictures as a player shows them, end to end with no gap in time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

import av
from av import VideoFrame

from lance_mmkg.errors import MediaError
from lance_mmkg.media.filters import TICK, FilterChain, display_steps
from lance_mmkg.media.source import Source
from lance_mmkg.media.timing import SLACK, Clock, check_length

MAX_FRAME_PIXELS = 8192 * 8192
_TIMESTAMP_ROUNDING = Fraction(1, 1000)


@dataclass(frozen=True)
class Picture:
    """A frame and the time for which it is shown."""

    frame: VideoFrame
    start: Fraction
    end: Fraction


def read_video(source: Source) -> Iterator[Picture]:
    """Upright yuv420p pictures from time zero on, none longer than a second.

    The first and last are held for as long as there is sound before or after them.
    """
    shown, start = None, Fraction(0)
    for frame in _displayed(_timed(source), source.pixel_aspect):
        if shown is not None:
            end = _time(frame)
            yield from hold(shown, start, end)
            start = end
        shown = frame
    if shown is not None:
        end = _time(shown) + _last_duration(shown, source.rate)
        yield from hold(shown, start, source.sound_end if source.sound_end > end + SLACK else end)


def hold(frame: VideoFrame, start: Fraction, end: Fraction) -> Iterator[Picture]:
    """Show a frame, repeated at each whole second if it stays for longer than one."""
    check_length(end)
    if end - start > 1:
        for second in range(math.floor(start) + 1, math.ceil(end)):
            yield Picture(frame, start, Fraction(second))
            start = Fraction(second)
    yield Picture(frame, start, end)


def _timed(source: Source) -> Iterator[VideoFrame]:
    """Decoded frames with strictly rising times, in ticks."""
    period = 1 / source.rate
    clock, last = Clock(), -period
    for stated, frame in source.decode("video"):
        if frame.width * frame.height > MAX_FRAME_PIXELS:
            raise MediaError(f"its {frame.width}x{frame.height} pictures are past the size limit")
        time = _snapped(clock.time(stated, period), period)
        if round(time / TICK) > round(last / TICK):
            duration = _snapped(frame.duration * frame.time_base, period)
            frame.time_base, frame.pts = TICK, round(time / TICK)
            frame.duration = round(duration / TICK)
            last = time
            yield frame


def _snapped(time: Fraction, period: Fraction) -> Fraction:
    """Undo a container's rounding to milliseconds, so that a steady rate stays steady."""
    exact = round(time / period) * period
    return exact if abs(exact - time) <= _TIMESTAMP_ROUNDING else time


def _displayed(frames: Iterable[VideoFrame], pixel_aspect: Fraction) -> Iterator[VideoFrame]:
    for _, alike in groupby(frames, lambda f: (f.width, f.height, f.format.name, f.colorspace)):
        try:
            first = next(alike)
            chain = FilterChain(first, display_steps(first, pixel_aspect))
            yield from chain.feed(first)
            for frame in alike:  # noqa: B031 - the rest of the group
                yield from chain.feed(frame)
            yield from chain.feed(None)
        except av.FFmpegError as error:
            raise MediaError(f"its pictures cannot be converted: {error.strerror}") from error


def _time(frame: VideoFrame) -> Fraction:
    return (frame.pts or 0) * (frame.time_base or TICK)


def _last_duration(frame: VideoFrame, rate: Fraction) -> Fraction:
    return frame.duration * (frame.time_base or TICK) or 1 / rate
