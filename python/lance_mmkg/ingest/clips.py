"""Cut a video into playable clips and sample its frames, in one decoding pass."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np
from PIL import Image

from lance_mmkg.ingest.likeness import thumbnail
from lance_mmkg.ingest.scenes import split_into_clips
from lance_mmkg.media.filters import Canvas
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.media.sound import SoundReader, most_channels, read_channels
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import Picture, read_video
from lance_mmkg.media.writer import Mp4Writer, track_reader
from lance_mmkg.scratch import scratch_folder


@dataclass(frozen=True)
class Frame:
    """A still from a video, or a photo."""

    time: float
    size: tuple[int, int]
    jpeg: bytes
    thumbnail: np.ndarray

    @classmethod
    def of(cls, image: Image.Image, time: float = 0.0) -> "Frame":
        """Encode a picture."""
        return cls(time, image.size, encode_jpeg(image), thumbnail(image))


@dataclass(frozen=True)
class Clip:
    """A scene or a part of one, with at least one frame."""

    start: float
    end: float
    size: tuple[int, int]
    mp4: bytes
    frames: list[Frame]


def cut_clips(
    source: Source, frames_per_second: float, longest: float, *, keep_channels: bool = False
) -> Iterator[Clip]:
    """Clips that hold every picture once, end to end.

    With `keep_channels`, they also hold apart the channels that their stereo track mixes together.
    """
    cutter = _Cutter(source, _exact(frames_per_second), keep_channels)
    for pictures in split_into_clips(read_video(source), _exact(longest)):
        yield cutter.cut(pictures)


class _Cutter:
    """What carries over from clip to clip: the place in the sound, and the next frame's time."""

    def __init__(self, source: Source, frames_per_second: Fraction, keep_channels: bool) -> None:
        self._source = source
        self._sound = track_reader(source)
        channels = [most_channels(source, track) for track in source.tracks if keep_channels]
        self._unmixed = sum(channels) if len(channels) > 1 or sum(channels) > 2 else 0
        self._channels = SoundReader(read_channels(source))
        self._frames_per_second = frames_per_second
        self._frame_due = Fraction(0)

    def cut(self, pictures: Iterator[Picture]) -> Clip:
        first = last = next(pictures)
        canvas, has_sound = Canvas.of(first.frame), self._source.has("audio")
        frames: list[Frame] = []
        # FFmpeg moves the index to the front by reading its output back, so that must be a file.
        with scratch_folder() as folder:
            path, rate = folder / "clip.mp4", self._source.rate
            with Mp4Writer(path, canvas, rate, sound=has_sound, unmixed=self._unmixed) as writer:
                for last in chain([first], pictures):
                    writer.write_picture(last.frame, last.end - last.start)
                    if has_sound:
                        writer.write_sound(self._sound.read_until(last.end))
                    if self._unmixed:
                        writer.write_unmixed(self._channels.read_until(last.end))
                    frames.extend(self._frames_due(last))
            mp4 = path.read_bytes()
        size = (canvas.width, canvas.height)
        return Clip(float(first.start), float(last.end), size, mp4, frames or [_frame(first)])

    def _frames_due(self, picture: Picture) -> Iterable[Frame]:
        if picture.start < self._frame_due:
            return []
        count = math.floor(picture.start * self._frames_per_second) + 1
        self._frame_due = count / self._frames_per_second
        return [_frame(picture)]


def _frame(picture: Picture) -> Frame:
    return Frame.of(picture.frame.to_image(threads=1), float(picture.start))


def _exact(number: float) -> Fraction:
    """The number as it was typed: a tenth, not the float nearest to it."""
    return Fraction(str(number))
