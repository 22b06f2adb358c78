"""A source's pictures as a player shows them, end to end with no gap in time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import groupby

import av
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from lance_mmkg.errors import MediaError
from lance_mmkg.media.filters import TICK, FilterChain, display_steps
from lance_mmkg.media.source import Source
from lance_mmkg.media.timing import SLACK, Clock, check_length
from lance_mmkg.media.transparency import choose_ground

MAX_FRAME_PIXELS = 8192 * 8192
_TIMESTAMP_ROUNDING = Fraction(1, 1000)
_GLIMPSE_PERIOD = Fraction(1, 4)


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
    for frame in _displayed(source):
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


def _displayed(source: Source) -> Iterator[VideoFrame]:
    ground = cache(lambda: choose_ground(_glimpses(source)))
    runs = groupby(_timed(source), lambda f: (f.width, f.height, f.format.name, f.colorspace))
    for _, alike in runs:
        try:
            first = next(alike)
            steps = display_steps(
                first, source.pixel_aspect, ground() if _has_alpha(first) else None
            )
            chain = FilterChain(first, steps)
            yield from chain.feed(first)
            for frame in alike:
                yield from chain.feed(frame)
            yield from chain.feed(None)
        except av.FFmpegError as error:
            raise MediaError(f"its pictures cannot be converted: {error.strerror}") from error


def _has_alpha(frame: VideoFrame) -> bool:
    if frame.format.has_palette:
        return min(bytes(frame.planes[1])[3::4]) < 255
    return any(component.is_alpha for component in frame.format.components)


def _glimpses(source: Source) -> Iterator[Image.Image]:
    """RGBA pictures from all through a video, since one ground has to suit them all."""
    reformatter, due = VideoReformatter(), Fraction(0)
    for frame in _timed(source):
        if _time(frame) + frame.duration * TICK >= due:
            due = _time(frame) + _GLIMPSE_PERIOD
            yield Image.fromarray(reformatter.reformat(frame, format="rgba").to_ndarray())


def _time(frame: VideoFrame) -> Fraction:
    return (frame.pts or 0) * (frame.time_base or TICK)


def _last_duration(frame: VideoFrame, rate: Fraction) -> Fraction:
    return frame.duration * (frame.time_base or TICK) or 1 / rate
