"""A source's sound as samples on its timeline: silence fills a late start and every gap.

Sound comes in consecutive float32 chunks of shape (channels, samples), from time zero on.
"""

import io
import wave
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, count, groupby

import av
import numpy as np

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload
from lance_mmkg.media.mixing import Block, gains_for, is_copy, is_silent, joined, mixed
from lance_mmkg.media.source import Source
from lance_mmkg.media.timing import Clock, check_length
from lance_mmkg.media.tracks import Track

SAMPLE_RATE = 16_000
"""Of speech: what the recogniser hears, and what WAV payloads hold."""

# Timestamps wobble by a packet's length; mending every wobble would be heard as clicks.
_MAX_DRIFT = Fraction(3, 100)
_RESAMPLER_CHANNELS = 64
# Without a ceiling, a downmix to floats can be louder than full scale. And a recorder may call
# its fourth microphone LFE, which FFmpeg would leave out.
_DOWNMIX = {"rematrix_maxval": "1", "lfe_mix_level": "0.5"}


def read_sound(source: Source, rate: int = SAMPLE_RATE, channels: int = 1) -> Iterator[np.ndarray]:
    """What a listener should hear: the mix, in mono or stereo, of the tracks that play together."""
    tracks = [track for track in source.tracks if not track.is_unmixed] or source.tracks
    seconds = _side_by_side([_placed(source, t, rate, downmix=True) for t in tracks], rate)
    return mixed(_played(tracks, second, channels) for second in seconds)


def read_channels(source: Source) -> Iterator[np.ndarray]:
    """Every channel of every track, unmixed, at 16 kHz. Their number may change on the way."""
    tracks = [track for track in source.tracks if track.is_unmixed] or source.tracks
    sounds = [_placed(source, track, SAMPLE_RATE, downmix=False) for track in tracks]
    return map(np.concatenate, _side_by_side(sounds, SAMPLE_RATE))


def most_channels(source: Source, track: Track) -> int:
    """The most that a track ever has. A broadcast's sound is decoded to find out."""
    frames = source.decode("audio", track) if track.is_broadcast else ()
    return max((frame.layout.nb_channels for _, frame in frames), default=track.channels)


class SoundReader:
    """Hands out sound in consecutive spans, and silence once it has ended."""

    def __init__(
        self, chunks: Iterable[np.ndarray], rate: int = SAMPLE_RATE, channels: int = 1
    ) -> None:
        self._chunks = iter(chunks)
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
        wanted = max(round(time * self._rate) - self._position, 0)
        chunks, held = [self._ahead], self._ahead.shape[1]
        while held < wanted and (chunk := next(self._chunks, None)) is not None:
            chunks.append(chunk)
            held += chunk.shape[1]
            self._decoded += chunk.shape[1]
        channels = len(chunks[-1])
        if pad and held < wanted:
            chunks.append(np.zeros((channels, wanted - held), np.float32))
        sound = joined(chunks) if len(chunks) > 1 else self._ahead
        self._ahead = sound[:channels, wanted:]
        self._position += wanted
        return sound[:, :wanted]


def read_samples(data: Payload) -> np.ndarray:
    """A payload's sound as 16 kHz mono float32; empty if it has none."""
    return joined([np.zeros((1, 0)), *read_sound(Source(data))])[0]


def encode_wav(samples: np.ndarray) -> bytes:
    """A WAV file of 16 kHz float samples: one channel, or a row for each."""
    channels, file = np.atleast_2d(samples), io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((len(channels), 2, SAMPLE_RATE, 0, "NONE", ""))
        wav.writeframes(np.clip(channels.T * 32768, -32768, 32767).astype(np.int16).tobytes())
    return file.getvalue()


def _side_by_side(sounds: Sequence[Iterator[np.ndarray]], rate: int) -> Iterator[list[np.ndarray]]:
    """Each second of every sound, until the longest has ended."""
    readers = [SoundReader(sound, rate) for sound in sounds]
    for end in count(1):
        spans = [reader.read_until(end, pad=False) for reader in readers]
        if not (length := max((span.shape[1] for span in spans), default=0)):
            return
        padded = (np.pad(span, ((0, 0), (0, length - span.shape[1]))) for span in spans)
        # One sample that is not a number would deafen the voice detector to all that follow.
        yield [np.nan_to_num(span, copy=False, posinf=0, neginf=0) for span in padded]


def _played(tracks: Sequence[Track], sounds: Sequence[np.ndarray], channels: int) -> Block:
    """The same second of each track, with no gain for a track that would repeat or drown others."""
    gains, heard = [], np.zeros(sounds[0].shape[1], np.float32)
    for track, sound in zip(tracks, sounds, strict=True):
        own = sound.sum(axis=0)
        plays = is_silent(heard) or not (track.is_alternative or is_copy(heard, own))
        gains.append(gains_for(len(sound), channels) * plays)
        heard += own * plays
    return np.concatenate(sounds), np.concatenate(gains, axis=1)


def _placed(source: Source, track: Track, rate: int, *, downmix: bool) -> Iterator[np.ndarray]:
    """One track's sound. With `downmix`, surround sound becomes stereo."""
    position = 0
    for time, samples in _resampled(source, track, rate, downmix):
        drift = round(time * rate) - position
        if position == 0 or abs(drift) > _MAX_DRIFT * rate:
            check_length((position + drift) / rate)
            for filled in range(0, drift, rate):
                yield np.zeros((len(samples), min(rate, drift - filled)), np.float32)
            position += max(drift, 0)
            samples = samples[:, max(-drift, 0) :]
        position += samples.shape[1]
        yield samples


def _resampled(
    source: Source, track: Track, rate: int, downmix: bool
) -> Iterator[tuple[float, np.ndarray]]:
    runs = groupby(_timed(source, track), lambda f: (f.format.name, f.layout, f.sample_rate))
    for (_, layout, _), alike in runs:
        target = "stereo" if downmix and _is_surround(layout) else None
        resamplers = [
            av.AudioResampler("fltp", target, rate, options=_DOWNMIX)
            for _ in range(0, layout.nb_channels, _RESAMPLER_CHANNELS)
        ]
        flush: Sequence[av.AudioFrame | None] = [None] * len(resamplers)
        try:
            for groups in chain(map(_channel_groups, alike), [flush]):
                for parts in zip(*map(av.AudioResampler.resample, resamplers, groups), strict=True):
                    yield parts[0].time or 0, np.concatenate([part.to_ndarray() for part in parts])
        except av.FFmpegError as error:
            raise MediaError(f"its sound cannot be converted: {error.strerror}") from error


def _is_surround(layout: av.AudioLayout) -> bool:
    """Whether it is one of FFmpeg's named layouts, such as 5.1, that has more than two channels."""
    return layout.nb_channels > 2 and " " not in layout.name


def _channel_groups(frame: av.AudioFrame) -> list[av.AudioFrame]:
    """The frame, split into as many channels as a resampler takes."""
    if frame.layout.nb_channels <= _RESAMPLER_CHANNELS:
        return [frame]
    samples: np.ndarray = frame.to_ndarray()
    if frame.format.is_packed:
        samples = samples.reshape(frame.samples, -1).T
    groups = []
    for first in range(0, len(samples), _RESAMPLER_CHANNELS):
        rows = np.ascontiguousarray(samples[first : first + _RESAMPLER_CHANNELS])
        group = av.AudioFrame.from_ndarray(rows, frame.format.planar.name, f"{len(rows)} channels")
        group.sample_rate, group.time_base, group.pts = frame.rate, frame.time_base, frame.pts
        groups.append(group)
    return groups


def _timed(source: Source, track: Track) -> Iterator[av.AudioFrame]:
    clock = Clock()
    for stated, frame in source.decode("audio", track):
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts = round(clock.time(stated, frame.samples * frame.time_base) / frame.time_base)
        yield frame
