"""Who speaks when, in the speech segments of one asset."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from lance_mmkg.media.sound import SAMPLE_RATE
from lance_mmkg.models.speakers import LONGEST_WINDOW, hear_voice, lone_speakers
from lance_mmkg.models.vad import Span, levelled
from lance_mmkg.people.grouping import Group, Sample, joined
from lance_mmkg.people.traits import VOICE

_PAUSE = SAMPLE_RATE // 4
# One speaker's two halves are more alike than this. A needless cut is mended by the grouping.
_ONE_VOICE = 0.45
_SHORTEST_PIECE_SECONDS = 2
# Anything shorter is a murmur of assent, or a slip of the model.
_SHORTEST_TURN_SECONDS = 0.4
_SHORTEST_STRANGERS_TURN_SECONDS = 0.8


class Turn(NamedTuple):
    """What one speaker says in a segment. A segment's turns cover it whole."""

    first: int
    """The sample of the segment that it starts at."""
    speaker: int
    vector: np.ndarray
    seconds: float
    """For which the speaker is heard alone."""


class _Stretch(NamedTuple):
    span: Span
    speaker: int
    shortest: float
    """The least that counts as a turn of this speaker's."""
    vector: np.ndarray


def find_turns(segments: Iterable[tuple[str, np.ndarray]]) -> dict[str, list[Turn]]:
    """The turns in each 16 kHz sound, by its id. A speaker has one number throughout."""
    pieces, places = list[Group](), {}
    for id_, samples in segments:
        sound = levelled(samples)
        for spans, vector in (each for own in _pieces(sound) for each in _voices(sound, own)):
            pieces.append(Group([Sample(key := str(len(pieces)), vector, _seconds(spans))]))
            places[key] = id_, spans
    heard: dict[str, list[_Stretch]] = {id_: [] for id_, _ in places.values()}
    for speaker, group in enumerate(joined(pieces, VOICE)):
        is_known = group.weights.sum() >= VOICE.least_weight
        shortest = _SHORTEST_TURN_SECONDS if is_known else _SHORTEST_STRANGERS_TURN_SECONDS
        for piece in group.samples:
            id_, spans = places[piece.id]
            heard[id_] += [_Stretch(span, speaker, shortest, piece.vector) for span in spans]
    return {id_: list(_turns(stretches)) for id_, stretches in heard.items()}


def _turns(stretches: list[_Stretch]) -> Iterator[Turn]:
    def by_speaker(some: Iterable[_Stretch]) -> list[list[_Stretch]]:
        return [list(run) for _, run in groupby(some, lambda each: each.speaker)]

    def length(run: list[_Stretch]) -> float:
        return _seconds(each.span for each in run)

    runs = by_speaker(sorted(stretches, key=lambda each: each.span))
    kept = [run for run in runs if length(run) >= run[0].shortest] or [max(runs, key=length)]
    runs = by_speaker(each for run in kept for each in run)
    changes = [(before[-1].span[1] + after[0].span[0]) // 2 for before, after in pairwise(runs)]
    for first, run in zip([0, *changes], runs, strict=True):
        lengths = np.array([length([each]) for each in run])
        vector = np.average([each.vector for each in run], axis=0, weights=lengths)
        yield Turn(first, run[0].speaker, vector, length(run))


def _voices(sound: np.ndarray, spans: list[Span]) -> Iterator[tuple[list[Span], np.ndarray]]:
    """Spans with their vector, in parts if someone cuts in, which `lone_speakers` often misses."""
    heard = hear_voice(np.concatenate([sound[first:last] for first, last in spans]))
    if heard.across_cut >= _ONE_VOICE:
        yield spans, heard.vector
        return
    cut = int(np.concatenate([np.arange(*span) for span in spans])[heard.cut])
    yield from _voices(sound, [(first, min(last, cut)) for first, last in spans if first < cut])
    yield from _voices(sound, [(max(first, cut), last) for first, last in spans if last > cut])


def _pieces(sound: np.ndarray) -> Iterator[list[Span]]:
    """Each speaker's stretches, cut at pauses, where the model may have missed a change."""
    windows = np.linspace(0, len(sound), math.ceil(len(sound) / LONGEST_WINDOW) + 1, dtype=int)
    for start, end in pairwise(windows.tolist()):
        pieces: dict[int, list[list[Span]]] = {}
        for first, last, speaker in lone_speakers(sound[start:end]):
            own = pieces.setdefault(speaker, [[]])
            if (
                _seconds(own[-1]) >= _SHORTEST_PIECE_SECONDS
                and start + first - own[-1][-1][1] >= _PAUSE
            ):
                own.append([])
            own[-1].append((start + first, start + last))
        found = [spans for own in pieces.values() for spans in own]
        yield from [each for each in found if _seconds(each) >= _SHORTEST_TURN_SECONDS] or found


def _seconds(spans: Iterable[Span]) -> float:
    return sum(last - first for first, last in spans) / SAMPLE_RATE
