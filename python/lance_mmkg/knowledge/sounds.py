"""Finding laughter, applause and music in a stream of sound.

Whisper scores wide windows of all the sound. Only where one hints at a sound are narrow windows
scored, which place it in time and tell it from the speech beside it.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from lance_mmkg.media.sound import SAMPLE_RATE
from lance_mmkg.media.tape import Tape
from lance_mmkg.models.whisper import sound_odds

# Lengths are in seconds.
_WIDE, _WIDE_STEP = 4.0, 3.0
_NARROW, _NARROW_STEP = 1.5, 0.5
_LEVEL_STEP = 0.1
# Together they cost less, and they span less than a `Tape` keeps.
_WIDE_AT_ONCE = 4
_SILENT_LEVEL = 1e-3
_FAINT_SHARE = 0.08
# Below these odds of a note, someone is speaking.
_WORDLESS = 0.1


class _Kind(NamedTuple):
    """A sound, the words that Whisper notes it with, and what their odds mean."""

    name: str
    words: str
    hint: float
    """In a wide window, that narrow ones are worth scoring."""
    likely: float
    """That a window belongs to the sound, if some window is sure of it."""
    sure: float
    shortest: float
    longest_lapse: float


_KINDS = (
    _Kind("laughter", "laugh.*|chuckl.*|giggl.*", 0.02, 0.08, 0.15, 0.75, 0.5),
    _Kind("applause", "applau.*|clapping|claps", 0.05, 0.15, 0.4, 0.75, 1.0),
    _Kind(
        "music", "music|upbeat|piano|guitar|singing|gentle|soft|jazz", 0.08, 0.08, 0.18, 2.95, 3.0
    ),
)
_WORDS = tuple(kind.words for kind in _KINDS)


class Sound(NamedTuple):
    """Times are in seconds. `confidence` is from 0.5 to 1."""

    start: float
    end: float
    name: str
    confidence: float


class _Window(NamedTuple):
    start: float
    end: float
    wordless: float
    odds: dict[_Kind, float]

    def holds(self, kind: _Kind) -> bool:
        """Whether the sound fills it, or is plain even beside speech."""
        return self.odds[kind] >= (kind.likely if self.wordless >= _WORDLESS else 2 * kind.sure)


def find_sounds(chunks: Iterable[np.ndarray], model: str) -> list[Sound]:
    """The sounds in chunks of 16 kHz channels, by their start."""
    listener = _Listener(Tape(chunks), model)
    holding: dict[_Kind, list[_Window]] = {kind: [] for kind in _KINDS}
    for before, wide, after in _with_neighbours(listener.wide_windows()):
        narrow: list[_Window] = []
        for kind in _KINDS:
            if all(window and window.holds(kind) for window in (before, wide, after)):
                holding[kind].append(wide)
            elif wide.odds[kind] >= kind.hint:
                narrow = narrow or listener.narrow_windows(wide)
                holding[kind] += [window for window in narrow if window.holds(kind)]
    levels = np.array(listener.levels)
    return sorted(sound for kind in _KINDS for sound in _sounds(kind, holding[kind], levels))


class _Listener:
    """Scores windows in the order of time, and notes the loudness that it passes."""

    def __init__(self, tape: Tape, model: str) -> None:
        self.levels: list[float] = []
        self._tape = tape
        self._model = model

    def wide_windows(self) -> Iterator[_Window]:
        starts: list[float] = []
        for start in count(0.0, _WIDE_STEP):
            samples = self._tape.cut(start, start + _WIDE)
            self.levels[round(start / _LEVEL_STEP) :] = _levels(samples).tolist()
            starts.append(start)
            is_last = self._tape.seconds_decoded < start + _WIDE
            if is_last or len(starts) == _WIDE_AT_ONCE:
                yield from self._scored(starts, _WIDE)
                starts = []
            if is_last:
                return

    def narrow_windows(self, wide: _Window) -> list[_Window]:
        last = max(wide.end - wide.start - _NARROW, 0) + _NARROW_STEP / 2
        return self._scored((wide.start + np.arange(0, last, _NARROW_STEP)).tolist(), _NARROW)

    def _scored(self, starts: list[float], seconds: float) -> list[_Window]:
        sounds = np.array([self._tape.cut(start, start + seconds) for start in starts])
        odds = np.zeros((len(starts), 1 + len(_KINDS)))
        if audible := [n for n, sound in enumerate(sounds) if _levels(sound).max() > _SILENT_LEVEL]:
            odds[audible] = sound_odds(list(sounds[audible]), self._model, _WORDS)
        ends = (min(start + seconds, self._tape.seconds_decoded) for start in starts)
        return [
            _Window(start, end, wordless, dict(zip(_KINDS, own, strict=True)))
            for start, end, (wordless, *own) in zip(starts, ends, odds.tolist(), strict=True)
        ]


def _with_neighbours(
    windows: Iterator[_Window],
) -> Iterator[tuple[_Window | None, _Window, _Window | None]]:
    before, current = None, next(windows)
    for after in windows:
        yield before, current, after
        before, current = current, after
    yield before, current, None


def _levels(samples: np.ndarray) -> np.ndarray:
    return samples.reshape(-1, round(_LEVEL_STEP * SAMPLE_RATE)).std(axis=1)


def _sounds(kind: _Kind, windows: list[_Window], levels: np.ndarray) -> Iterator[Sound]:
    """Windows that follow each other are one sound, less any quiet at its ends."""
    runs: list[tuple[float, float, float]] = []
    for window in sorted(windows, key=lambda window: window.start):
        start, end, odds = window.start, window.end, window.odds[kind]
        if runs and start - runs[-1][1] <= kind.longest_lapse:
            start, earlier_end, earlier_odds = runs.pop()
            end, odds = max(end, earlier_end), max(odds, earlier_odds)
        runs.append((start, end, odds))
    for start, end, odds in runs:
        own = levels[round(start / _LEVEL_STEP) : int(np.ceil(end / _LEVEL_STEP))]
        loud = np.flatnonzero(own >= _FAINT_SHARE * own.max())
        start, end = start + loud[0] * _LEVEL_STEP, min(start + (loud[-1] + 1) * _LEVEL_STEP, end)
        if odds >= kind.sure and end - start >= kind.shortest:
            yield Sound(float(start), float(end), kind.name, odds / (odds + kind.sure))
