"""The segments of a file's sound that become nodes."""

import math
from collections.abc import Iterator

from lance_mmkg.ingest.options import Options
from lance_mmkg.knowledge.speech import Utterance, transcribe
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, encode_wav, read_sound
from lance_mmkg.media.source import Source

_WORDLESS_SEGMENT_SECONDS = 30
# Anything shorter between two utterances is a pause for breath.
_SHORTEST_INTERLUDE_SECONDS = 5


def speech_in(source: Source, options: Options) -> Iterator[Utterance]:
    """What is said, in order, if the options ask for it."""
    if options.speech:
        yield from transcribe((chunk[0] for chunk in read_sound(source)), options.speech_model)


def with_interludes(speech: Iterator[Utterance], sound: SoundReader) -> Iterator[Utterance]:
    """Speech, and the sound around it with no text: a sound file has no clips to keep that in."""
    position = 0.0
    for utterance in speech:
        if utterance.start - position >= _SHORTEST_INTERLUDE_SECONDS:
            yield from _wordless(sound, position, utterance.start)
        yield utterance
        position = utterance.end
        sound.read_until(position)
    for segment in _wordless(sound, position, math.inf):
        if position == 0 or segment.end - position >= _SHORTEST_INTERLUDE_SECONDS:
            yield segment


def _wordless(sound: SoundReader, start: float, end: float) -> Iterator[Utterance]:
    while start < end:
        stop = min(start + _WORDLESS_SEGMENT_SECONDS, end)
        samples = sound.read_until(stop, pad=False)[0]
        if not samples.size:
            return
        yield Utterance(start, start + samples.size / SAMPLE_RATE, "", encode_wav(samples))
        start = stop
