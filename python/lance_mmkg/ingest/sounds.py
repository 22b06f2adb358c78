"""The segments of a file's sound that become nodes."""

import math
from collections.abc import Iterator

from lance_mmkg.ingest.options import Options
from lance_mmkg.knowledge.speech import Utterance, transcribe
from lance_mmkg.media.mixing import mono, mono_if_alike
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, encode_wav, read_channels
from lance_mmkg.media.source import Source

_WORDLESS_SEGMENT_SECONDS = 30


def speech_in(source: Source, options: Options) -> Iterator[Utterance]:
    """What is said, in order, if the options ask for it."""
    if options.speech:
        yield from transcribe(read_channels(source), options.speech_model, 0, options.language)


def with_interludes(
    speech: Iterator[Utterance], sound: SoundReader, *, keep_channels: bool = False
) -> Iterator[Utterance]:
    """Speech, and all the sound around it with no text: a sound file has no clips to keep that in.

    With `keep_channels`, channels that differ stay apart, so that they can be transcribed later.
    """
    mix = mono_if_alike if keep_channels else mono

    def wordless(start: float, end: float) -> Iterator[Utterance]:
        while start < end:
            stop = min(start + _WORDLESS_SEGMENT_SECONDS, end)
            samples = sound.read_until(stop, pad=False)
            if not samples.size:
                return
            wav = encode_wav(mix(samples, SAMPLE_RATE))
            yield Utterance(start, min(stop, sound.seconds_decoded), "", wav)
            start = stop

    position = 0.0
    for utterance in speech:
        # A voice from one channel leaves the other channels' sound still to be kept.
        if utterance.is_mix:
            yield from wordless(position, utterance.start)
            position = utterance.end
            sound.read_until(position)
        yield utterance
    yield from wordless(position, math.inf)
