"""Join clips, photos and sounds into one MP4 whose length is the sum of theirs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import open_container
from lance_mmkg.media.filters import BT709, Canvas, FilterChain, display_steps
from lance_mmkg.media.pictures import is_still, read_picture
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, read_sound
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import Picture, read_video
from lance_mmkg.media.writer import Mp4Writer, track_reader

PHOTO_SECONDS = Fraction(2)
_STILL_RATE = Fraction(25)
_LARGEST_PHOTO_SIDE = 1920
_BLANK_SIZE = (640, 360)


@dataclass(frozen=True)
class _Part:
    """What the film's format depends on. The payload is loaded again when its turn comes."""

    canvas: Canvas | None = None
    """None for sound alone."""
    seconds: float = 0.0
    """Of moving pictures, by the header."""
    rate: Fraction = _STILL_RATE
    has_sound: bool = False
    headers: bytes | None = None
    """The decoder's set-up, if the pictures can be copied as they are."""


def join(names: Sequence[str], load: Callable[[str], bytes], path: Path) -> tuple[float, bool]:
    """Write the film, loading a payload at a time. Gives its length, and whether it was copied.

    Sound is always encoded afresh: AAC comes in blocks with a lead-in, so copying would leave a
    gap at every join.
    """
    parts = []
    for name in names:
        try:
            parts.append(_describe(load(name)))
        except MediaError as error:
            raise MediaError(f"{name!r} cannot be played: {error}") from error
    copies = parts[0].headers is not None and len({part.headers for part in parts}) == 1
    rate, sound = max(part.rate for part in parts), any(part.has_sound for part in parts)
    with ExitStack() as stack:
        if copies:
            model = stack.enter_context(open_container(load(names[0]))).streams.video[0]
        writer = Mp4Writer(path, model if copies else _film_canvas(parts), rate, sound=sound)
        stack.enter_context(writer)
        add = _copy if copies else _encode
        return float(sum(add(load(name), writer) for name in names)), copies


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


def _copy(data: bytes, writer: Mp4Writer) -> Fraction:
    sound, time = track_reader(Source(data)), Fraction(0)
    with open_container(data) as container:
        for packet in _packets(container):
            duration = (packet.duration or 0) * packet.time_base
            time += duration
            writer.copy_picture(packet, duration)
            writer.write_sound(sound.read_until(time))
    return time


def _encode(data: bytes, writer: Mp4Writer) -> Fraction:
    pictures, sound = _contents(data)
    for picture in pictures:
        writer.write_picture(picture.frame, picture.end - picture.start)
        writer.write_sound(sound.read_until(picture.end))
    return picture.end


def _contents(data: bytes) -> tuple[Iterable[Picture], SoundReader]:
    if is_still(data):
        return _repeated(_photo_frame(data), PHOTO_SECONDS), track_reader(None)
    source = Source(data)
    if source.has("video"):
        return read_video(source), track_reader(source)
    length = Fraction(sum(chunk.shape[1] for chunk in read_sound(source)), SAMPLE_RATE)
    return _repeated(_frame_of(Image.new("RGB", _BLANK_SIZE)), length), track_reader(source)


def _repeated(frame: av.VideoFrame, length: Fraction) -> Iterator[Picture]:
    count = max(round(length * _STILL_RATE), 1)
    for index in range(count):
        yield Picture(frame, length * index / count, length * (index + 1) / count)


def _photo_frame(data: bytes) -> av.VideoFrame:
    photo = read_picture(data, _LARGEST_PHOTO_SIDE * 3 // 4)
    photo.thumbnail((_LARGEST_PHOTO_SIDE, _LARGEST_PHOTO_SIDE))
    return _frame_of(photo)


def _frame_of(image: Image.Image) -> av.VideoFrame:
    frame = av.VideoFrame.from_image(image)
    return FilterChain(frame, display_steps(frame, Fraction(1))).feed(frame)[0]
