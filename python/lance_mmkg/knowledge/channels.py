"""Choosing the channels to hear voices in: their mix if each is clear in it, or else each apart.

One voice is usually in several channels, at other volumes, delays and phases. Two channels are
taken to carry the same voice while its loudness rises and falls alike in both, band by band.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lance_mmkg.media.mixing import mono
from lance_mmkg.media.sound import SAMPLE_RATE
from lance_mmkg.media.unmixing import distinct_sounds
from lance_mmkg.models.vad import Span, find_voice

# Lengths below are in frames of 32 ms.
_FRAME = 512
_NEARBY = 47
_SHORTEST_RUN = 16
_LONGEST_LAPSE = 31
_MARGIN = 6
# Bins of a 64 ms spectrum, from 200 to 4000 Hz.
_BANDS = np.geomspace(13, 256, 13).astype(int)
_SAME_VOICE = 0.6
_SAME_VOICE_IN_NOISE = 0.3
_NOISIER_DECIBELS = 10
_UNSPOILT_VOICE = 0.8
_CLEAN_DECIBELS = 40
_CLEARER_DECIBELS = 6


class Found(NamedTuple):
    """Where a voice is to be heard."""

    span: Span
    channel: int | None
    """None for the mix of them all."""
    sound: np.ndarray
    """The whole of that channel."""


def find_voices(channels: np.ndarray) -> list[list[Found]]:
    """The voices in 16 kHz channels, each once, in order. Those in one list overlap in time."""
    distinct = distinct_sounds(channels)
    sound = mono(channels, SAMPLE_RATE)
    spans = find_voice(sound) if distinct else []
    in_mix = [Found(span, None, sound) for span in spans]
    apart = distinct.items() if len(distinct) > 1 else ()
    voiced = [_Channel.of(number, each, own) for number, each in apart if (own := find_voice(each))]
    if not voiced:
        return [[voice] for voice in in_mix]
    mix, groups = _Channel.of(None, sound, spans), []
    for first, last in _stretches([mix, *voiced]):
        shares = _assign_frames(voiced, first, last)
        mixed = [voice for voice in in_mix if first <= voice.span[0] // _FRAME < last]
        if mixed and _mix_suffices(mix, shares):
            groups.append(mixed)
        else:
            voices = (voice for channel, own in shares.items() for voice in channel.voices(own))
            groups.append(sorted(voices, key=lambda voice: voice.span))
    return [group for group in groups if group]


@dataclass(eq=False)
class _Channel:
    """A channel's sound, and what is known of each of its frames."""

    number: int | None
    sound: np.ndarray
    spans: list[Span]
    voiced: np.ndarray
    changes: np.ndarray
    """How far each band's loudness is from its mean nearby."""
    clarity: np.ndarray
    """Decibels above the channel's background."""

    @classmethod
    def of(cls, number: int | None, sound: np.ndarray, spans: list[Span]) -> "_Channel":
        frames = sliding_window_view(np.pad(sound, (_FRAME // 2, 2 * _FRAME)), 2 * _FRAME)[::_FRAME]
        spectrum = np.abs(np.fft.rfft(frames * np.hanning(2 * _FRAME).astype(np.float32))) ** 2
        power = np.add.reduceat(spectrum, _BANDS, axis=1)[:, :-1] + 1e-12
        voiced = np.zeros(len(power), bool)
        for first, last in spans:
            voiced[first // _FRAME : last // _FRAME] = True
        # Speech fades with pitch, and unweighted the lowest bands would decide alone.
        bands, total = np.sqrt(power * _BANDS[:-1]), power.sum(axis=1)
        level = 10 * np.log10(_mean(total, _SHORTEST_RUN))
        background = max(10 * np.log10(np.percentile(total, 10)), level.max() - _CLEAN_DECIBELS)
        changes = bands - _mean(bands, _SHORTEST_RUN)
        return cls(number, sound, spans, voiced, changes, level - background)

    def likeness(self, other: "_Channel") -> np.ndarray:
        """Around each frame, from 0 for unrelated sounds to 1 for the same."""
        pairs = (self, other), (self, self), (other, other)
        both, own, its = (_mean((a.changes * b.changes).sum(axis=1), _NEARBY) for a, b in pairs)
        return both / np.sqrt(own * its + 1e-30)

    def voices(self, own: np.ndarray) -> Iterator[Found]:
        """Its voices, less the parts where another channel has them more clearly."""
        for first, last in self.spans:
            begin, end = first // _FRAME, last // _FRAME
            for start, stop in _runs(own[begin:end], _LONGEST_LAPSE):
                if stop - start >= min(_SHORTEST_RUN, (end - begin) / 2):
                    start, stop = begin + start - _MARGIN, begin + stop + _MARGIN
                    span = max(first, start * _FRAME), min(last, stop * _FRAME)
                    yield Found(span, self.number, self.sound)


def _stretches(channels: Sequence[_Channel]) -> list[Span]:
    """The ranges of frames in which some channel has a voice."""
    return _runs(np.any([channel.voiced for channel in channels], axis=0), 0)


def _assign_frames(
    channels: Sequence[_Channel], first: int, last: int
) -> dict[_Channel, np.ndarray]:
    """The frames of a stretch in which each channel has a voice, and none has it more clearly."""
    stretch = np.zeros_like(channels[0].voiced)
    stretch[first:last] = True
    speaking = [channel for channel in channels if (channel.voiced & stretch).any()]
    speaking.sort(key=lambda channel: -channel.clarity[channel.voiced & stretch].sum())
    shares: dict[_Channel, np.ndarray] = {}
    for channel in speaking:
        own = channel.voiced & stretch
        for other, its in shares.items():
            if (its & own).any():
                is_noisy = channel.clarity < other.clarity - _NOISIER_DECIBELS
                least = np.where(is_noisy, _SAME_VOICE_IN_NOISE, _SAME_VOICE)
                same = its & own & (channel.likeness(other) > least)
                is_clearer = channel.clarity > other.clarity + _CLEARER_DECIBELS
                its &= ~(same & is_clearer)
                own &= ~same | is_clearer
        shares[channel] = own
    return shares


def _mix_suffices(mix: _Channel, shares: dict[_Channel, np.ndarray]) -> bool:
    """Whether the voices take turns, and the mix has each about as clearly as its own channel."""
    spoilt = np.sum([np.zeros_like(mix.voiced), *shares.values()], axis=0) > 1
    for channel, own in shares.items():
        is_clear = mix.clarity > channel.clarity - _CLEARER_DECIBELS
        spoilt |= own & ~(mix.voiced & is_clear & (mix.likeness(channel) > _UNSPOILT_VOICE))
    return all(stop - start < _SHORTEST_RUN for start, stop in _runs(spoilt, 0))


def _runs(frames: np.ndarray, longest_lapse: int) -> list[Span]:
    """The ranges in which frames are true."""
    true = np.flatnonzero(frames)
    runs = np.split(true, np.flatnonzero(np.diff(true) > longest_lapse + 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if run.size]


def _mean(frames: np.ndarray, count: int) -> np.ndarray:
    """The mean of `count` frames around each."""
    edges = [(count // 2, (count - 1) // 2)] + [(0, 0)] * (frames.ndim - 1)
    return sliding_window_view(np.pad(frames, edges, "edge"), count, axis=0).mean(axis=-1)
