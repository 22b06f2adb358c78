"""Checking that Whisper heard every voice in a window.

It writes a window in one language, and leaves out or translates whoever speaks another. It may
also pass over a voice that is unlike the rest, or stop early. Such parts are given to it again.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from lance_mmkg.knowledge.voices import Voice
from lance_mmkg.media.sound import SAMPLE_RATE
from lance_mmkg.models.vad import Span, find_breaths, levelled
from lance_mmkg.models.whisper import Word, language_odds, recognise

# Less than this tells little of its language, so it stays with its neighbour if the pause is short.
_SHORTEST_PART = 3 * SAMPLE_RATE // 2
_SHORT_PAUSE = SAMPLE_RATE * 35 // 100
_SHORTEST_WORD = SAMPLE_RATE // 4
# Whisper stretches the words beside what it left out.
_LONGEST_WORD_SECONDS = 0.7
_LONGEST_WORDLESS = SAMPLE_RATE * 8 // 10
_STRAY_WORDS = 2
_SURE_PROBABILITY = 0.85
_GUESSED_PROBABILITY = 0.55
_UNLIKELY_LANGUAGE = 0.1
_LIKELY_LANGUAGE = 0.75
_CERTAIN_LANGUAGE = 0.9


class _Part(NamedTuple):
    """What one speaker says at a go: its samples with the pauses around it, and without them."""

    first: int
    last: int
    voiced: Span

    def among(self, words: Sequence[Word]) -> list[Word]:
        return [word for word in words if self.first < round(word.end * SAMPLE_RATE) <= self.last]


def hear_words(voices: Sequence[Voice], model: str, language: str | None) -> list[list[Word]]:
    """The words of voices that fit in one window, in the language spoken unless one is named."""
    peak = max(np.abs(voice.samples).max() for voice in voices)
    sounds = [levelled(voice.samples, peak) for voice in voices]
    offsets = accumulate(map(len, sounds), initial=0)
    parts = [
        part
        for sound, offset in zip(sounds, offsets, strict=False)
        for part in _parts(sound, offset)
    ]
    words = _hear(np.concatenate(sounds), parts, model, language)
    return _by_span(words, [(voice.offset, voice.end) for voice in voices])


def _by_span(words: Sequence[Word], spans: Sequence[Span]) -> list[list[Word]]:
    """Share out the words heard in spans played end to end, with the times of their own span."""
    starts = np.cumsum([0] + [last - first for first, last in spans]) / SAMPLE_RATE
    shares: list[list[Word]] = [[] for _ in spans]
    for word in words:
        # By its end, since Whisper counts a pause as the start of the word after it.
        index = int(np.searchsorted(starts[1:-1], word.end))
        first, last = spans[index]
        shift, bounds = first / SAMPLE_RATE - starts[index], np.array([first + 1, last])
        start, end = np.clip([word.start + shift, word.end + shift], *bounds / SAMPLE_RATE)
        shares[index].append(word._replace(start=float(start), end=float(end)))
    return shares


def _parts(sound: np.ndarray, offset: int) -> list[_Part]:
    turns: list[Span] = []
    for first, last in find_breaths(sound):
        is_short = turns and min(turns[-1][1] - turns[-1][0], last - first) < _SHORTEST_PART
        if is_short and first - turns[-1][1] < _SHORT_PAUSE:
            first = turns.pop()[0]
        turns.append((first, last))
    turns = [(offset + first, offset + last) for first, last in turns or [(0, len(sound))]]
    pauses = ((before[1] + after[0]) // 2 for before, after in pairwise(turns))
    cuts = [offset, *pauses, offset + len(sound)]
    return [_Part(*span, turn) for span, turn in zip(pairwise(cuts), turns, strict=True)]


def _hear(
    sound: np.ndarray, parts: Sequence[_Part], model: str, language: str | None
) -> list[Word]:
    spans = [(part.first, part.last) for part in parts]
    words = recognise(np.concatenate([sound[a:b] for a, b in spans]), model, language)
    words = [word for share in _by_span(words, spans) for word in share]
    if len(parts) == 1:
        parts = _cut(parts[0], _wordless(parts[0], words))
    if len(parts) == 1 or not words:
        return words

    def is_missed(part: _Part) -> bool:
        own, samples = part.among(words), sound[part.first : part.last]
        return bool(_wordless(part, own)) or (not language and _is_translated(samples, own, model))

    missed = list(filter(is_missed, parts))
    # Each try has less to hear than the last, so they come to an end.
    rest, half = [part for part in parts if part not in missed], len(parts) // 2
    tries = [missed] if rest else [parts[:half], parts[half:]]
    # A stray word where a voice was left out has been taken from the rest.
    if any(0 < len(own := p.among(words)) <= _STRAY_WORDS and _wordless(p, own) for p in missed):
        tries.append(rest)
    again = [word for some in tries if some for word in _hear(sound, some, model, language)]
    best = []
    # A word may move to the part beside it, so neighbours are replaced together.
    for _, neighbours in groupby(parts, missed.__contains__):
        run = list(neighbours)
        whole = run[0]._replace(last=run[-1].last)
        best += max(whole.among(words), whole.among(again), key=_score)
    return best


def _wordless(part: _Part, words: Sequence[Word]) -> list[Span]:
    """Where someone speaks in a part, and its words do not account for it."""
    start, end = part.voiced
    times = (time for word in words for time in (word.end - _seconds(word), word.end))
    edges = [start, *(min(max(round(time * SAMPLE_RATE), start), end) for time in times), end]
    longest = _LONGEST_WORDLESS if words else _SHORTEST_WORD
    return [gap for gap in zip(edges[::2], edges[1::2], strict=True) if gap[1] - gap[0] > longest]


def _cut(part: _Part, gaps: Sequence[Span]) -> list[_Part]:
    start, end = part.voiced
    cuts = sorted({edge for gap in gaps for edge in gap} - {start, end})
    pieces = pairwise([part.first, *cuts, part.last])
    return [_Part(first, last, (max(start, first), min(end, last))) for first, last in pieces]


def _is_translated(sound: np.ndarray, words: Sequence[Word], model: str) -> bool:
    """Whether the words are unsure, and the sound is by itself in another language."""
    probability = np.mean([word.probability for word in words] or 1)
    if probability > _SURE_PROBABILITY or len(sound) < SAMPLE_RATE:
        return False
    odds = language_odds(sound, model)
    if odds[words[0].language] > _UNLIKELY_LANGUAGE:
        return False
    if len(sound) < _SHORTEST_PART:
        return max(odds.values()) > _CERTAIN_LANGUAGE
    return bool(probability < _GUESSED_PROBABILITY or max(odds.values()) > _LIKELY_LANGUAGE)


def _score(words: Sequence[Word]) -> float:
    """The seconds of speech that the words can be expected to give rightly."""
    return sum(word.probability * _seconds(word) for word in words)


def _seconds(word: Word) -> float:
    return min(word.end - word.start, _LONGEST_WORD_SECONDS)
