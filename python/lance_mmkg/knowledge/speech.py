"""Cutting a stream of sound into transcribed sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from lance_mmkg.knowledge.hearing import hear_words
from lance_mmkg.knowledge.voices import LONGEST_PAUSE, Voice, voices_in
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from lance_mmkg.models import DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper import LONGEST_SECONDS, Word

# After a longer pause, what was said before tells Whisper nothing of the language or the subject.
_LONGEST_PAUSE_IN_BATCH = LONGEST_SECONDS * SAMPLE_RATE
_SHORTEST_SENTENCE_SECONDS = 2
_LONGEST_SENTENCE_SECONDS = 15
_SENTENCE_ENDS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}")
_TITLES = (" Mr.", " Mrs.", " Ms.", " Dr.", " St.")
_ECHO_SECONDS = 1.5
_ECHO_SHARE = 0.5


@dataclass(frozen=True)
class Utterance:
    """A sentence, or as much of one as is said without a long pause. Times are in seconds."""

    start: float
    end: float
    text: str
    wav: bytes
    is_mix: bool = True
    """Whether `wav` is all the sound of its time, and not just the channel that has this voice."""
    words: Sequence[Word] = ()


class _Phrase(NamedTuple):
    voice: Voice
    words: list[Word]

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words)


def transcribe(
    samples: Iterable[np.ndarray],
    model: str = DEFAULT_SPEECH_MODEL,
    start: float = 0.0,
    language: str | None = None,
) -> Iterator[Utterance]:
    """The speech, by its start, in chunks of 16 kHz channels that begin at `start` seconds.

    Whisper hears only what holds a voice, so it invents nothing on silence, and the times come from
    where the voice was found. About a minute of sound is held at a time.
    """
    batches = _batches(voices_in(samples, round(start * SAMPLE_RATE)))
    phrases = (phrase for voices in batches for phrase in _phrases(voices, model, language))
    groups = groupby(phrases, lambda phrase: phrase.voice.group)
    for said in _joined(phrase for _, group in groups for phrase in _without_echoes(group)):
        voice = said.voice
        times = voice.offset / SAMPLE_RATE, voice.end / SAMPLE_RATE
        wav, is_mix = encode_wav(voice.samples), voice.channel is None
        yield Utterance(*times, said.text.strip(), wav, is_mix, said.words)


def _batches(voices: Iterable[Voice]) -> Iterator[list[Voice]]:
    """As many voices as Whisper takes at once, if they are near each other."""
    batch: list[Voice] = []
    for voice in voices:
        is_full = sum(len(v.samples) for v in (*batch, voice)) > LONGEST_SECONDS * SAMPLE_RATE
        if batch and (is_full or voice.offset - batch[-1].end > _LONGEST_PAUSE_IN_BATCH):
            yield batch
            batch = []
        batch.append(voice)
    if batch:
        yield batch


def _phrases(voices: Sequence[Voice], model: str, language: str | None) -> Iterator[_Phrase]:
    """The voices with their words, each cut between its sentences."""
    for voice, own in zip(voices, hear_words(voices, model, language), strict=True):
        sentences, first = list(_sentences(own)), 0
        for sentence, following in zip_longest(sentences, sentences[1:]):
            last = len(voice.samples)
            if following:
                last = round((sentence[-1].end + following[0].start) / 2 * SAMPLE_RATE)
                last -= voice.offset
            samples = voice.samples[first:last]
            if len(samples) and _spelling(sentence):
                yield _Phrase(
                    voice._replace(offset=voice.offset + first, samples=samples), sentence
                )
                first = last


def _sentences(words: Sequence[Word]) -> Iterator[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        if sentence and sentence[-1].language != word.language:
            yield sentence
            sentence = []
        sentence.append(word)
        seconds = word.end - sentence[0].start
        least = _SHORTEST_SENTENCE_SECONDS if _is_finished(word.text) else _LONGEST_SENTENCE_SECONDS
        if seconds >= least:
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _without_echoes(phrases: Iterable[_Phrase]) -> list[_Phrase]:
    """The phrases by their start, less those that repeat what another channel has more surely."""
    kept: list[_Phrase] = []
    for phrase in sorted(phrases, key=lambda p: -sum(word.probability for word in p.words)):
        start, end = phrase.words[0].start - _ECHO_SECONDS, phrase.words[-1].end + _ECHO_SECONDS
        others = (
            other
            for other in sorted(kept, key=_start)
            if other.voice.channel != phrase.voice.channel
        )
        meanwhile = [word for other in others for word in other.words if start < word.end < end]
        spelling = _spelling(phrase.words)
        repeats = SequenceMatcher(None, spelling, _spelling(meanwhile)).get_matching_blocks()
        if sum(repeat.size for repeat in repeats) <= _ECHO_SHARE * len(spelling):
            kept.append(phrase)
    return sorted(kept, key=_start)


def _joined(phrases: Iterable[_Phrase]) -> Iterator[_Phrase]:
    """Join the phrases of a sentence across short pauses, and across other channels' phrases."""
    held: list[_Phrase] = []
    for phrase in phrases:
        voice = phrase.voice
        while held and voice.offset - held[0].voice.end > LONGEST_PAUSE:
            yield held.pop(0)
        own = [index for index, each in enumerate(held) if each.voice.channel == voice.channel]
        if own and _goes_on(sentence := held[own[-1]], phrase):
            pause = voice.before[LONGEST_PAUSE - (voice.offset - sentence.voice.end) :]
            samples = np.concatenate([sentence.voice.samples, pause, voice.samples])
            words = sentence.words + phrase.words
            held[own[-1]] = _Phrase(sentence.voice._replace(samples=samples), words)
        else:
            held.append(phrase)
    yield from held


def _goes_on(sentence: _Phrase, phrase: _Phrase) -> bool:
    return (
        not _is_finished(sentence.text)
        and sentence.words[-1].language == phrase.words[0].language
        and 0 <= phrase.voice.offset - sentence.voice.end <= LONGEST_PAUSE
        and phrase.voice.end - sentence.voice.offset <= _LONGEST_SENTENCE_SECONDS * SAMPLE_RATE
    )


def _is_finished(text: str) -> bool:
    return text.endswith(_SENTENCE_ENDS) and not text.endswith(_TITLES)


def _spelling(words: Sequence[Word]) -> list[str]:
    """The words without their case and punctuation."""
    return [bare for word in words if (bare := re.sub(r"[\W_]", "", word.text.casefold()))]


def _start(phrase: _Phrase) -> int:
    return phrase.voice.offset
