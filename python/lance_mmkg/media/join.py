"""Join clips, photos and sounds into one MP4 whose length is the sum of theirs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import open_container
from lance_mmkg.media.filters import BT709, Canvas, FilterChain, display_steps
from lance_mmkg.media.pictures import is_still, read_picture
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, read_sound
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import Picture, read_video
from lance_mmkg.media.writer import SOUND_RATE, Mp4Writer, track_reader

PHOTO_SECONDS = Fraction(2)
STILL_RATE = Fraction(25)
_LARGEST_PHOTO_SIDE = 1920
_BLANK_SIZE = (640, 360)
# A picture that is held for longer than this is shortened by a cut, and not kept or dropped whole.
_LONGEST_FRAME = Fraction(1, 8)
_FADE = np.sin(np.linspace(0, np.pi / 2, SOUND_RATE // 100, dtype=np.float32)) ** 2


class Piece(NamedTuple):
    """A payload, and the seconds of it to play."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class _Part:
    """What the film's format depends on. The payload is loaded again when its turn comes."""

    canvas: Canvas | None = None
    """None for sound alone."""
    seconds: float = 0.0
    """Of moving pictures, by the header."""
    rate: Fraction = STILL_RATE
    has_sound: bool = False
    headers: bytes | None = None
    """The decoder's set-up, if the pictures can be copied as they are."""


class _FadedSound:
    """Writes sound that fades at each cut, since a jump between two samples is heard as a click."""

    def __init__(self, writer: Mp4Writer) -> None:
        self._writer = writer
        self._held, self._faded_in = np.zeros((2, 0), np.float32), 0

    def write(self, samples: np.ndarray) -> None:
        rise = _FADE[self._faded_in :][: samples.shape[1]]
        self._faded_in += len(rise)
        rising, rest = np.split(samples, [len(rise)], axis=1)
        sound = np.concatenate([self._held, rising * rise, rest], axis=1)
        self._writer.write_sound(sound[:, : -len(_FADE)])
        self._held = sound[:, -len(_FADE) :]

    def cut(self) -> None:
        self._writer.write_sound(self._held * _FADE[: self._held.shape[1]][::-1])
        self._held, self._faded_in = self._held[:, :0], 0


def join(
    runs: Sequence[Sequence[Piece]], load: Callable[[str], bytes], path: Path
) -> tuple[float, bool]:
    """Write the film, loading a payload at a time. Gives its length, and whether it was copied.

    The pieces of a run follow one another in their source. Sound is always encoded afresh: AAC
    comes in blocks with a lead-in, so copying would leave a gap at every join.
    """
    pieces, parts = [piece for run in runs for piece in run], []
    for piece in pieces:
        try:
            parts.append(_describe(load(piece.name)))
        except MediaError as error:
            raise MediaError(f"{piece.name!r} cannot be played: {error}") from error
    copies = parts[0].headers is not None and len({part.headers for part in parts}) == 1
    copies &= all(piece.start == 0 and piece.end == math.inf for piece in pieces)
    rate, has_sound = max(part.rate for part in parts), any(part.has_sound for part in parts)
    with ExitStack() as stack:
        if copies:
            model = stack.enter_context(open_container(load(pieces[0].name))).streams.video[0]
        writer = Mp4Writer(path, model if copies else _film_canvas(parts), rate, sound=has_sound)
        stack.enter_context(writer)
        sound, length = _FadedSound(writer), Fraction(0)
        for run in runs:
            for piece in run:
                data = load(piece.name)
                length += (
                    _copy(data, writer, sound) if copies else _encode(data, piece, writer, sound)
                )
            sound.cut()
        return float(length), copies


def _describe(data: bytes) -> _Part:
    if is_still(data):
        return _Part(Canvas.of(_photo_frame(data)))
    source = Source(data)
    if not source.has("video"):
        return _Part(has_sound=True)
    canvas = Canvas.of(next(read_video(source)).frame)
    seconds = source.stated_duration or 1.0
    return _Part(canvas, seconds, source.rate, source.has("audio"), _headers(data, canvas))


def _headers(data: bytes, shown: Canvas) -> bytes | None:
    """An MP4's H.264 headers, if each packet is one picture, shown in order and just as it is."""
    with open_container(data) as container:
        stream, *others = container.streams.video
        codec = stream.codec_context
        if others or "mp4" not in container.format.name or codec.name != "h264":
            return None
        packets = _packets(container)
        first = codec.decode(packets[0]) or codec.decode(None)
        plain = (
            bool(first)
            and not first[0].side_data.get("DISPLAYMATRIX")
            and (codec.width, codec.height, codec.pix_fmt) == (shown.width, shown.height, "yuv420p")
            and (packets[0].is_keyframe and packets[0].pts == 0)
            and all(p.pts == p.dts and p.duration and not p.is_discard for p in packets)
        )
        return codec.extradata if plain else None


def _packets(container: av.container.InputContainer) -> list[av.Packet]:
    return [packet for packet in container.demux(video=0) if packet.size]


def _film_canvas(parts: list[_Part]) -> Canvas:
    """The largest size of the orientation that fills the most time. Photos count only if alone."""
    shown = [part for part in parts if part.seconds] or parts
    sized = [(part.canvas, part.seconds or 1) for part in shown if part.canvas]
    if not sized:
        return Canvas(*_BLANK_SIZE, BT709)
    wide = sum(seconds if c.width >= c.height else -seconds for c, seconds in sized) >= 0
    canvases = [canvas for canvas, _ in sized if (canvas.width >= canvas.height) == wide]
    largest = max(canvases, key=lambda canvas: canvas.width * canvas.height)
    mixed = len({part.canvas.colorspace for part in parts if part.canvas}) > 1
    return Canvas(largest.width, largest.height, BT709 if mixed else largest.colorspace)


def _copy(data: bytes, writer: Mp4Writer, sound: _FadedSound) -> Fraction:
    track, time = track_reader(Source(data)), Fraction(0)
    with open_container(data) as container:
        for packet in _packets(container):
            duration = (packet.duration or 0) * packet.time_base
            time += duration
            writer.copy_picture(packet, duration)
            sound.write(track.read_until(time))
    return time


def _encode(data: bytes, piece: Piece, writer: Mp4Writer, sound: _FadedSound) -> Fraction:
    (pictures, track), length = _contents(data), Fraction(0)
    for picture in _within(pictures, piece):
        track.read_until(picture.start)
        writer.write_picture(picture.frame, picture.end - picture.start)
        sound.write(track.read_until(picture.end))
        length += picture.end - picture.start
    return length


def _within(pictures: Iterable[Picture], piece: Piece) -> Iterator[Picture]:
    """The pictures that are mostly in the piece. Whole ones keep the frame rate steady."""
    is_empty = True
    for picture in pictures:
        length, is_last = picture.end - picture.start, picture.end >= piece.end
        start = max(picture.start, Fraction(piece.start))
        end = Fraction(piece.end) if is_last else picture.end
        if length > _LONGEST_FRAME and end - start > _LONGEST_FRAME / 100:
            is_empty = False
            yield Picture(picture.frame, start, end)
        elif end - start >= length / 2 or (is_last and is_empty):
            is_empty = False
            yield picture
        if is_last:
            return


def _contents(data: bytes) -> tuple[Iterable[Picture], SoundReader]:
    if is_still(data):
        return _repeated(_photo_frame(data), PHOTO_SECONDS), track_reader(None)
    source = Source(data)
    if source.has("video"):
        return read_video(source), track_reader(source)
    length = Fraction(sum(chunk.shape[1] for chunk in read_sound(source)), SAMPLE_RATE)
    return _repeated(_frame_of(Image.new("RGB", _BLANK_SIZE)), length), track_reader(source)


def _repeated(frame: av.VideoFrame, length: Fraction) -> Iterator[Picture]:
    count = max(round(length * STILL_RATE), 1)
    for index in range(count):
        yield Picture(frame, length * index / count, length * (index + 1) / count)


def _photo_frame(data: bytes) -> av.VideoFrame:
    photo = read_picture(data, _LARGEST_PHOTO_SIDE * 3 // 4)
    photo.thumbnail((_LARGEST_PHOTO_SIDE, _LARGEST_PHOTO_SIDE))
    return _frame_of(photo)


def _frame_of(image: Image.Image) -> av.VideoFrame:
    frame = av.VideoFrame.from_image(image)
    return FilterChain(frame, display_steps(frame, Fraction(1))).feed(frame)[0]
