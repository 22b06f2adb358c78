"""Cutting a stream of sound into transcribed sentences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from lance_mmkg.models import DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper import LONGEST_SECONDS, Word, find_voice, hear_words

_WINDOW = 2 * LONGEST_SECONDS * SAMPLE_RATE
# A voice this near a window's end may go on in the next window.
_UNSETTLED = SAMPLE_RATE
_LONGEST_PAUSE = SAMPLE_RATE
_SHORTEST_SENTENCE_SECONDS = 2
_LONGEST_SENTENCE_SECONDS = 15
_SENTENCE_ENDS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}")
_TITLES = (" Mr.", " Mrs.", " Ms.", " Dr.", " St.")


@dataclass(frozen=True)
class Utterance:
    """A sentence, or as much of one as is said without a long pause. Times are in seconds."""

    start: float
    end: float
    text: str
    wav: bytes


class _Voice(NamedTuple):
    """A stretch of sound with no pause. `offset` is the number of its first sample."""

    offset: int
    samples: np.ndarray
    before: np.ndarray
    """The sound just before it, which fills the pause if a sentence runs across."""
    text: str = ""

    @property
    def end(self) -> int:
        return self.offset + len(self.samples)


def transcribe(
    samples: Iterable[np.ndarray], model: str = DEFAULT_SPEECH_MODEL, start: float = 0.0
) -> Iterator[Utterance]:
    """The speech in consecutive chunks of 16 kHz mono sound that begin at `start` seconds.

    Whisper hears only what holds a voice, so it invents nothing on silence, and the times come from
    where the voice was found. About a minute of sound is held at a time.
    """
    batches = _batches(_voices(samples, round(start * SAMPLE_RATE)))
    for said in _joined(phrase for voices in batches for phrase in _phrases(voices, model)):
        times = said.offset / SAMPLE_RATE, said.end / SAMPLE_RATE
        yield Utterance(*times, said.text.strip(), encode_wav(said.samples))


def _voices(chunks: Iterable[np.ndarray], offset: int) -> Iterator[_Voice]:
    # `sound` starts with a pause's length of what is already settled.
    sound = np.zeros(_LONGEST_PAUSE, np.float32)
    held, size = [sound], 0

    def voice(first: int, last: int) -> _Voice:
        before, samples = np.split(sound[first : last + _LONGEST_PAUSE].copy(), [_LONGEST_PAUSE])
        return _Voice(offset + first, samples, before)

    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size < _WINDOW:
            continue
        sound = np.concatenate(held, dtype=np.float32)
        while size >= _WINDOW:
            found, settled = find_voice(sound[_LONGEST_PAUSE:][:_WINDOW]), _WINDOW - _UNSETTLED
            if found and found[-1][1] > settled:
                settled = found.pop()[0]
            yield from (voice(*span) for span in found)
            offset, sound, size = offset + settled, sound[settled:], size - settled
        held = [sound]
    if size:
        sound = np.concatenate(held, dtype=np.float32)
        yield from (voice(*span) for span in find_voice(sound[_LONGEST_PAUSE:]))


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


def _phrases(voices: Sequence[_Voice], model: str) -> Iterator[_Voice]:
    """The voices with their words, each cut between its sentences."""
    words = hear_words(np.concatenate([voice.samples for voice in voices]), model)
    starts = np.cumsum([0] + [len(voice.samples) for voice in voices[:-1]])
    # By its end, since Whisper counts a pause as the start of the word after it.
    owners = np.searchsorted(starts[1:], [word.end * SAMPLE_RATE for word in words])
    for index, voice in enumerate(voices):
        sentences = list(_sentences([words[i] for i in np.flatnonzero(owners == index)]))
        first = 0
        for sentence, following in zip_longest(sentences, sentences[1:]):
            last = len(voice.samples)
            if following:
                last = round((sentence[-1].end + following[0].start) / 2 * SAMPLE_RATE)
                last -= int(starts[index])
            samples, text = voice.samples[first:last], "".join(word.text for word in sentence)
            if len(samples) and any(character.isalnum() for character in text):
                yield _Voice(voice.offset + first, samples, voice.before, text)
                first = last


def _sentences(words: Sequence[Word]) -> Iterator[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        sentence.append(word)
        seconds = word.end - sentence[0].start
        least = _SHORTEST_SENTENCE_SECONDS if _is_finished(word.text) else _LONGEST_SENTENCE_SECONDS
        if seconds >= least:
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _joined(phrases: Iterable[_Voice]) -> Iterator[_Voice]:
    """Join the phrases of a sentence across short pauses."""
    held = None
    for phrase in phrases:
        if held and _goes_on(held, phrase):
            pause = phrase.before[_LONGEST_PAUSE - (phrase.offset - held.end) :]
            samples = np.concatenate([held.samples, pause, phrase.samples])
            held = held._replace(samples=samples, text=held.text + phrase.text)
            continue
        if held:
            yield held
        held = phrase
    if held:
        yield held


def _goes_on(sentence: _Voice, phrase: _Voice) -> bool:
    return (
        not _is_finished(sentence.text)
        and 0 <= phrase.offset - sentence.end <= _LONGEST_PAUSE
        and phrase.end - sentence.offset <= _LONGEST_SENTENCE_SECONDS * SAMPLE_RATE
    )


def _is_finished(text: str) -> bool:
    return text.endswith(_SENTENCE_ENDS) and not text.endswith(_TITLES)
