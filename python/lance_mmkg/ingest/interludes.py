"""The sound around a sound file's speech, which it has no clips to keep in."""

import math
from collections.abc import Iterable, Iterator

from lance_mmkg.media.mixing import mono, mono_if_alike
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, encode_wav

_LONGEST_SECONDS = 30


def interludes(
    spoken: Iterable[tuple[float, float]], sound: SoundReader, *, keep_channels: bool = False
) -> Iterator[tuple[float, float, bytes]]:
    """The start, end and WAV of all the sound outside some spans, which come by their start.

    With `keep_channels`, channels that differ stay apart, so that they can be transcribed later.
    """
    mix = mono_if_alike if keep_channels else mono
    position = 0.0
    for start, end in [*spoken, (math.inf, math.inf)]:
        sound.read_until(position, pad=False)
        while position < start:
            stop = min(position + _LONGEST_SECONDS, start)
            samples = sound.read_until(stop, pad=False)
            if not samples.size:
                break
            yield position, min(stop, sound.seconds_decoded), encode_wav(mix(samples, SAMPLE_RATE))
            position = stop
        position = max(position, end)
