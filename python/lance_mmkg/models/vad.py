"""Finding where someone speaks in 16 kHz sound, by Silero's voice activity detector."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lance_mmkg.models.loading import loading, once
from lance_mmkg.models.whisper import LONGEST_SECONDS

Span = tuple[int, int]
"""A first sample, and the one after the last."""

_LONGEST_BREATH_SECONDS = 8
_LEVEL_STEP = 1600
_LEVEL_REACH = 5
_LEAST_PEAK = 0.05
_WIDEST_RANGE = 6
_MOST_GAIN = 300


def find_voice(samples: np.ndarray) -> list[Span]:
    """What is said without a long pause, in spans that are short enough for Whisper."""
    return _spans(
        levelled(samples),
        min_speech_duration_ms=150,
        min_silence_duration_ms=700,
        speech_pad_ms=200,
        max_speech_duration_s=LONGEST_SECONDS - 1,
    )


def find_breaths(samples: np.ndarray) -> list[Span]:
    """What is said in one breath. Another speaker may take over after any of these."""
    return _spans(
        samples,
        min_silence_duration_ms=100,
        speech_pad_ms=0,
        max_speech_duration_s=_LONGEST_BREATH_SECONDS,
    )


def levelled(samples: np.ndarray, beside: float = 0) -> np.ndarray:
    """The sound turned up where it is faint, or faint beside a given peak: the models miss that."""
    if not samples.size:
        return samples
    steps = np.arange(0, len(samples), _LEVEL_STEP)
    # A recorder's constant offset would pass for loudness.
    offsets = np.add.reduceat(samples, steps) / np.diff(steps, append=len(samples))
    samples = samples - np.median(offsets).astype(np.float32)
    peaks = np.pad(np.maximum.reduceat(np.abs(samples), steps), _LEVEL_REACH)
    nearby = sliding_window_view(peaks, 2 * _LEVEL_REACH + 1).max(axis=1)
    least = max(_LEAST_PEAK, beside / _WIDEST_RANGE)
    gains = least / nearby.clip(least / _MOST_GAIN, least)
    return samples * np.interp(np.arange(len(samples)), steps, gains).astype(np.float32)


def _spans(samples: np.ndarray, **options: int) -> list[Span]:
    return [(part["start"], part["end"]) for part in _detector()(samples, **options)]


@once
def _detector() -> Any:
    with loading("Silero VAD"):
        from faster_whisper.vad import get_speech_timestamps, get_vad_model

        get_vad_model()
        return get_speech_timestamps
