"""A source's sound as samples on its timeline: silence fills a late start and every gap."""

import io
import wave
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby

import av
import numpy as np

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload
from lance_mmkg.media.source import Source
from lance_mmkg.media.timing import Clock, check_length

SAMPLE_RATE = 16_000
"""Of speech: what the recogniser hears, and what WAV payloads hold."""

# Timestamps wobble by a packet's length; mending every wobble would be heard as clicks.
_MAX_DRIFT = Fraction(3, 100)


def read_sound(source: Source, rate: int = SAMPLE_RATE, channels: int = 1) -> Iterator[np.ndarray]:
    """Consecutive float32 chunks of shape (channels, samples), from time zero on."""
    position = 0
    for frame in _resampled(source, rate, channels):
        samples = frame.to_ndarray()
        drift = round((frame.time or 0) * rate) - position
        if position == 0 or abs(drift) > _MAX_DRIFT * rate:
            check_length((position + drift) / rate)
            for filled in range(0, drift, rate):
                yield np.zeros((channels, min(rate, drift - filled)), np.float32)
            position += max(drift, 0)
            samples = samples[:, max(-drift, 0) :]
        position += samples.shape[1]
        yield samples


class SoundReader:
    """Hands out a source's sound in consecutive spans, and silence once it has ended."""

    def __init__(self, source: Source | None, rate: int = SAMPLE_RATE, channels: int = 1) -> None:
        self._chunks = read_sound(source, rate, channels) if source else iter(())
        self._rate = rate
        self._position = 0
        self._decoded = 0
        self._ahead = np.zeros((channels, 0), np.float32)

    @property
    def seconds_decoded(self) -> float:
        """The sound's length, once it has been read to its end."""
        return self._decoded / self._rate

    def read_until(self, time: Fraction | float, *, pad: bool = True) -> np.ndarray:
        """The samples from the last span's end to `time`; fewer at the end, unless `pad`."""
        count = max(round(time * self._rate) - self._position, 0)
        chunks, held = [self._ahead], self._ahead.shape[1]
        while held < count and (chunk := next(self._chunks, None)) is not None:
            chunks.append(chunk)
            held += chunk.shape[1]
            self._decoded += chunk.shape[1]
        if pad and held < count:
            chunks.append(np.zeros((len(self._ahead), count - held), np.float32))
        span, self._ahead = np.split(np.concatenate(chunks, axis=1), [count], axis=1)
        self._position += count
        return span


def read_samples(data: Payload) -> np.ndarray:
    """A payload's sound as 16 kHz mono float32; empty if it has none."""
    return np.concatenate([np.zeros((1, 0), np.float32), *read_sound(Source(data))], axis=1)[0]


def encode_wav(samples: np.ndarray) -> bytes:
    """A WAV file of 16 kHz mono float samples."""
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        wav.writeframes(np.clip(samples * 32768, -32768, 32767).astype(np.int16).tobytes())
    return file.getvalue()


def _resampled(source: Source, rate: int, channels: int) -> Iterator[av.AudioFrame]:
    if not source.has("audio"):
        return
    runs = groupby(_timed(source), lambda f: (f.format.name, f.layout.name, f.sample_rate))
    for _, alike in runs:
        layout = "mono" if channels == 1 else "stereo"
        # Without a ceiling, a downmix to floats can be louder than full scale.
        resampler = av.AudioResampler("fltp", layout, rate, options={"rematrix_maxval": "1"})
        try:
            for frame in chain(alike, [None]):
                yield from resampler.resample(frame)
        except av.FFmpegError as error:
            raise MediaError(f"its sound cannot be converted: {error.strerror}") from error


def _timed(source: Source) -> Iterator[av.AudioFrame]:
    clock = Clock()
    for stated, frame in source.decode("audio"):
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts = round(clock.time(stated, frame.samples * frame.time_base) / frame.time_base)
        yield frame
