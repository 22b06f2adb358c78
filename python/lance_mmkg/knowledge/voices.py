"""The voices in a stream of sound, found a minute at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lance_mmkg.knowledge.channels import Found, find_voices
from lance_mmkg.media.mixing import joined
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader
from lance_mmkg.models.whisper import LONGEST_SECONDS

LONGEST_PAUSE = SAMPLE_RATE
"""In samples, that a sentence runs across."""

_WINDOW = 2 * LONGEST_SECONDS * SAMPLE_RATE
# A voice this near a window's end may go on in the next window.
_UNSETTLED = SAMPLE_RATE
_SILENCE = np.zeros(LONGEST_PAUSE, np.float32)


class Voice(NamedTuple):
    """Sound with no long pause. `offset` is the number of its first sample."""

    offset: int
    samples: np.ndarray
    before: np.ndarray
    """The sound just before it, which fills the pause if a sentence runs across."""
    channel: int | None
    """None for the mix of them all."""
    group: int
    """Shared by voices that overlap in time."""

    @property
    def end(self) -> int:
        return self.offset + len(self.samples)


def voices_in(chunks: Iterable[np.ndarray], offset: int) -> Iterator[Voice]:
    """The voices, by their start, in chunks of 16 kHz channels that begin at sample `offset`."""
    reader, position = SoundReader(map(np.atleast_2d, chunks)), 0
    window, has_ended = np.zeros((1, 0), np.float32), False
    # What came before the window, in each channel that had a voice.
    before: dict[int | None, np.ndarray] = {}
    while not has_ended:
        window = joined([window, reader.read_until((position + _WINDOW) / SAMPLE_RATE, pad=False)])
        groups, has_ended = find_voices(window), window.shape[1] < _WINDOW
        settled = _WINDOW if has_ended else _settled(groups)
        for group in groups:
            for (first, last), channel, sound in group:
                if first < settled:
                    lead = np.concatenate([before.get(channel, _SILENCE), sound[:first]])
                    samples, start = sound[first : min(last, settled)].copy(), offset + position
                    lead = lead[-LONGEST_PAUSE:].copy()
                    yield Voice(start + first, samples, lead, channel, start + group[0].span[0])
        before = {v.channel: v.sound[:settled][-LONGEST_PAUSE:] for group in groups for v in group}
        window, position = window[:, settled:], position + settled


def _settled(groups: list[list[Found]]) -> int:
    """Where the next window starts: before the voices that may go on, in a pause if it can."""
    end = _WINDOW - _UNSETTLED
    for group in groups:
        if unfinished := [voice.span[0] for voice in group if voice.span[1] > end]:
            start = group[0].span[0]
            return min(end, start if start > _WINDOW // 4 else unfinished[0])
    return end
