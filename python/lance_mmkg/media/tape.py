"""Cutting spans, which may overlap, out of a stream of sound."""

from collections.abc import Iterable

import numpy as np

from lance_mmkg.media.mixing import mono
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader

_KEPT_SECONDS = 20


class Tape:
    """The mix of 16 kHz channels. It forgets what lies well before the last span's start."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        self._reader = SoundReader(chunks)
        self._first = 0
        self._samples = np.zeros(0, np.float32)

    @property
    def seconds_decoded(self) -> float:
        """The sound's length, once a span has passed its end."""
        return self._reader.seconds_decoded

    def holds(self, time: float) -> bool:
        """Whether a span can still start at this time."""
        return round(time * SAMPLE_RATE) >= self._first

    def cut(self, start: float, end: float) -> np.ndarray:
        """The samples between two times, with silence past the sound's end."""
        first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        keep_from = first - _KEPT_SECONDS * SAMPLE_RATE
        while (held_to := self._first + len(self._samples)) < last:
            step = min(last, held_to + _KEPT_SECONDS * SAMPLE_RATE)
            more = mono(self._reader.read_until(step / SAMPLE_RATE), SAMPLE_RATE)
            samples = np.concatenate([self._samples, more])
            dropped = min(max(keep_from - self._first, 0), len(samples))
            self._first, self._samples = self._first + dropped, samples[dropped:]
        return self._samples[first - self._first : last - self._first].copy()
