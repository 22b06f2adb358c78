"""Write an MP4 that plays in a browser, is exactly as long as its pictures, and has no tags."""

from collections import deque
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Self

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from lance_mmkg.media.filters import BT709, TICK, Canvas, FilterChain, fit_steps
from lance_mmkg.media.mixing import widened
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, read_sound
from lance_mmkg.media.source import Source
from lance_mmkg.media.tracks import UNMIXED

SOUND_RATE = 48_000
# With no B-frames and with headers that ignore the content, clips join without re-encoding.
# This takes half the time of "veryfast"; mbtree wins back most of the size.
_H264 = {
    "preset": "superfast",
    "crf": "21",
    # Without cpu-independent, x264's AVX-512 code gives other bytes on each run.
    "x264-params": "bframes=0:stitchable=1:mbtree=1:rc-lookahead=10:weightp=0:cpu-independent=1",
}
_AAC = {"aac_coder": "fast", "b": "160k"}
_UNMIXED_AAC = {"aac_coder": "fast", "b": "40k"}
_MP4 = {"movflags": "faststart", "movie_timescale": str(TICK.denominator)}


def track_reader(source: Source | None) -> SoundReader:
    """A source's sound in the form that `Mp4Writer.write_sound` takes."""
    return SoundReader(read_sound(source, SOUND_RATE, 2) if source else (), SOUND_RATE, 2)


class _SoundTrack:
    """An AAC stream, and how far it has been written."""

    def __init__(
        self,
        container: OutputContainer,
        rate: int,
        layout: str,
        options: dict[str, str],
        **tags: str,
    ) -> None:
        self._container = container
        self._stream = container.add_stream("aac", rate, options, layout=layout)
        self._stream.metadata.update(tags)
        self._rate, self._layout, self._samples = rate, layout, 0

    def write(self, samples: np.ndarray) -> None:
        if samples.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", self._layout)
            frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
            frame.pts = self._samples
            self._samples += frame.samples
            self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))


class Mp4Writer:
    """H.264 and AAC tracks, each written from start to end. Use it as a context manager.

    Pictures are encoded onto a `Canvas` with `write_picture`, or copied from streams like a given
    one with `copy_picture`. `unmixed` adds that many mono tracks, which players leave out.
    """

    def __init__(
        self,
        path: Path,
        video: Canvas | VideoStream,
        rate: Fraction,
        *,
        sound: bool,
        unmixed: int = 0,
    ) -> None:
        self._container = av.open(f"file:{path}", "w", "mp4", container_options=_MP4)
        self._encodes = isinstance(video, Canvas)
        self._video = self._add_video(video, rate)
        self._audio = _SoundTrack(self._container, SOUND_RATE, "stereo", _AAC) if sound else None
        self._unmixed = [
            _SoundTrack(self._container, SAMPLE_RATE, "mono", _UNMIXED_AAC, **UNMIXED)
            for _ in range(unmixed)
        ]
        self._fitting: tuple[Canvas, FilterChain] | None = None
        self._durations: deque[int] = deque()
        self._time = Fraction(0)

    def write_picture(self, frame: av.VideoFrame, duration: Fraction) -> None:
        """Encode a frame next, fitted to the canvas."""
        frame = self._fitted(frame)
        frame.pts, ticks = self._advance(duration)
        frame.time_base, frame.pict_type = TICK, PictureType.NONE
        self._durations.append(ticks)
        self._mux_pictures(self._video.encode(frame))

    def copy_picture(self, packet: av.Packet, duration: Fraction) -> None:
        """Put an encoded frame next."""
        start, packet.duration = self._advance(duration)
        packet.stream, packet.time_base, packet.pts, packet.dts = self._video, TICK, start, start
        self._container.mux(packet)

    def write_sound(self, samples: np.ndarray) -> None:
        """Encode samples from `track_reader` next, if the file has sound."""
        if self._audio:
            self._audio.write(samples)

    def write_unmixed(self, samples: np.ndarray) -> None:
        """Encode samples from `read_channels` next. The last track takes all that have no other."""
        if tracks := self._unmixed:
            groups = np.split(widened(samples, len(tracks)), range(1, len(tracks)))
            for track, channels in zip(tracks, groups, strict=True):
                track.write(channels.sum(axis=0, keepdims=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        with self._container:
            if kind is None and self._encodes:
                self._mux_pictures(self._video.encode(None))
            if kind is None and self._audio:
                for track in (self._audio, *self._unmixed):
                    track.finish()

    def _add_video(self, video: Canvas | VideoStream, rate: Fraction) -> VideoStream:
        if isinstance(video, Canvas):
            stream = self._container.add_stream("libx264", rate, _H264)
            assert isinstance(stream, VideoStream)
            codec = stream.codec_context
            codec.width, codec.height, codec.pix_fmt = video.width, video.height, "yuv420p"
            codec.colorspace, codec.color_range = video.colorspace, ColorRange.MPEG
            if video.colorspace == BT709:
                codec.color_primaries = codec.color_trc = BT709
            codec.time_base, codec.thread_type = TICK, "FRAME"
        else:
            stream = self._container.add_stream_from_template(video)
        stream.time_base = TICK
        return stream

    def _advance(self, duration: Fraction) -> tuple[int, int]:
        """The next picture's start and length in ticks. Rounding errors do not add up."""
        start = round(self._time / TICK)
        self._time += duration
        return start, round(self._time / TICK) - start

    def _fitted(self, frame: av.VideoFrame) -> av.VideoFrame:
        codec = self._video.codec_context
        canvas, shape = Canvas(codec.width, codec.height, codec.colorspace), Canvas.of(frame)
        if shape == canvas:
            return frame
        if self._fitting is None or self._fitting[0] != shape:
            self._fitting = shape, FilterChain(frame, fit_steps(frame, canvas))
        return self._fitting[1].feed(frame)[0]

    def _mux_pictures(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._durations.popleft()
            self._container.mux(packet)
