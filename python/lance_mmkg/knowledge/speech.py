"""Cutting a stream of sound into transcribed utterances."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from lance_mmkg.models import DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper import LONGEST_SECONDS, Word, find_voice, hear_words

_WINDOW = 2 * LONGEST_SECONDS * SAMPLE_RATE
# A voice this near a window's end may go on in the next window.
_UNSETTLED = SAMPLE_RATE
_SHORTEST_SENTENCE_SECONDS = 2
_LONGEST_UTTERANCE_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 1.5
_SENTENCE_ENDS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}")
_TITLES = ("Mr.", "Mrs.", "Ms.", "Dr.", "St.")


@dataclass(frozen=True)
class Utterance:
    """A sentence or a phrase between pauses. Times are in seconds."""

    start: float
    end: float
    text: str
    wav: bytes


class _Voice(NamedTuple):
    """A stretch of sound with no long pause, and the number of its first sample."""

    offset: int
    samples: np.ndarray


def transcribe(
    samples: Iterable[np.ndarray], model: str = DEFAULT_SPEECH_MODEL, start: float = 0.0
) -> Iterator[Utterance]:
    """The speech in consecutive chunks of 16 kHz mono sound that begin at `start` seconds.

    Whisper hears only what holds a voice, so it invents nothing on silence, and the times come from
    where the voice was found. About a minute of sound is held at a time.
    """
    for voices in _batches(_voices(samples, round(start * SAMPLE_RATE))):
        words = hear_words(np.concatenate([voice.samples for voice in voices]), model)
        ends = np.cumsum([len(voice.samples) for voice in voices]) / SAMPLE_RATE
        owners = np.searchsorted(ends[:-1], [(word.start + word.end) / 2 for word in words])
        for index, voice in enumerate(voices):
            shift = float(ends[index - 1]) if index else 0.0
            own = (word for word, owner in zip(words, owners, strict=True) if owner == index)
            yield from _utterances(voice, [Word(t, a - shift, b - shift) for t, a, b in own])


def _voices(chunks: Iterable[np.ndarray], offset: int) -> Iterator[_Voice]:
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size < _WINDOW:
            continue
        sound = np.concatenate(held, dtype=np.float32)
        while len(sound) >= _WINDOW:
            found, settled = find_voice(sound[:_WINDOW]), _WINDOW - _UNSETTLED
            if found and found[-1][1] > settled:
                settled = found.pop()[0]
            yield from (_Voice(offset + a, sound[a:b].copy()) for a, b in found)
            offset, sound = offset + settled, sound[settled:]
        held, size = [sound], len(sound)
    if size:
        sound = np.concatenate(held, dtype=np.float32)
        yield from (_Voice(offset + a, sound[a:b]) for a, b in find_voice(sound))


def _batches(voices: Iterable[_Voice]) -> Iterator[list[_Voice]]:
    """As many voices as Whisper takes at once."""
    batch: list[_Voice] = []
    for voice in voices:
        if batch and sum(len(v.samples) for v in (*batch, voice)) > LONGEST_SECONDS * SAMPLE_RATE:
            yield batch
            batch = []
        batch.append(voice)
    if batch:
        yield batch


def _utterances(voice: _Voice, words: Sequence[Word]) -> Iterator[Utterance]:
    """Cut a voice between its sentences. Together the parts keep all of its sound."""
    sentences = list(_sentences(words))
    start = 0
    for index, sentence in enumerate(sentences):
        end = len(voice.samples)
        if index + 1 < len(sentences):
            pause = (sentence[-1].end + sentences[index + 1][0].start) / 2
            end = min(end, max(start, round(pause * SAMPLE_RATE)))
        text = "".join(word.text for word in sentence).strip()
        if end > start and any(character.isalnum() for character in text):
            first, last = (voice.offset + start) / SAMPLE_RATE, (voice.offset + end) / SAMPLE_RATE
            yield Utterance(first, last, text, encode_wav(voice.samples[start:end]))
        start = end


def _sentences(words: Sequence[Word]) -> Iterator[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        if sentence and _breaks(sentence, word):
            yield sentence
            sentence = []
        sentence.append(word)
    if sentence:
        yield sentence


def _breaks(sentence: Sequence[Word], following: Word) -> bool:
    last = sentence[-1].text.strip()
    length = sentence[-1].end - sentence[0].start
    finished = last.endswith(_SENTENCE_ENDS) and last not in _TITLES
    return (
        (finished and length >= _SHORTEST_SENTENCE_SECONDS)
        or length >= _LONGEST_UTTERANCE_SECONDS
        or following.start - sentence[-1].end >= _LONGEST_PAUSE_SECONDS
    )
