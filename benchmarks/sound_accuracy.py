"""How well and how cheaply laughter, applause and music are found.

    python benchmarks/sound_accuracy.py ../shared/labelled

The folder holds `sounds/NAME[_NUMBER].flac` and `voices/*.flac`. Each sound is heard alone, and
between two voices at three distances and volumes. A find counts if both its ends are within 2 s.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
from lance_mmkg.knowledge.sounds import find_sounds
from lance_mmkg.media.sound import SAMPLE_RATE, read_samples
from lance_mmkg.models import DEFAULT_SOUND_MODEL

NAMES = {"laughter": "laughter", "applause": "applause", "piano": "music"}
# The seconds of pause on each side of a sound, and its volume beside the voices'.
SETTINGS = [(0.0, 1.0), (0.4, 0.3), (2.0, 1.0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT_SOUND_MODEL)
    arguments = parser.parse_args()
    sounds, voices = (
        {path.stem: read_samples(path.read_bytes()) for path in sorted(folder.glob("*.flac"))}
        for folder in (arguments.folder / "sounds", arguments.folder / "voices")
    )
    counts: Counter[str] = Counter()
    costs: dict[str, np.ndarray] = {}

    def hear(group: str, label: str, samples: np.ndarray, start: float, end: float) -> None:
        began = time.process_time()
        found = find_sounds([samples[np.newaxis].astype(np.float32)], arguments.model)
        cost = np.array([time.process_time() - began, len(samples) / SAMPLE_RATE])
        costs[group] = costs.get(group, 0) + cost
        if name := NAMES.get(label):
            times = ((s.start - start, s.end - end) for s in found if s.name == name)
            counts[f"{name}: tried"] += 1
            counts[f"{name}: found"] += any(np.abs(errors).max() <= 2 for errors in times)
        counts.update(f"{sound.name}: false, in {label}" for sound in found if sound.name != name)

    find_sounds([next(iter(voices.values()))[np.newaxis]], arguments.model)
    for samples in voices.values():
        hear("speech", "speech", samples, 0, 0)
    random, spoken = np.random.default_rng(0), [v[: 6 * SAMPLE_RATE] for v in voices.values()]
    for stem, sound in sounds.items():
        label, seconds = stem.rstrip("_0123456789"), len(sound) / SAMPLE_RATE
        hear("sounds alone", label, sound, 0, seconds)
        for pause, volume in SETTINGS:
            before, after = (spoken[index] for index in random.permutation(len(spoken))[:2])
            gap = np.zeros(round(pause * SAMPLE_RATE))
            scaled = sound * volume * before.std() / sound.std()
            start = len(before) / SAMPLE_RATE + pause
            mix = np.concatenate([before, gap, scaled, gap, after])
            hear("sounds among speech", label, mix, start, start + seconds)
    for what, count in sorted(counts.items()):
        print(what, count)
    for group, (cost, seconds) in costs.items():
        print(f"{group}: {cost / seconds:.3f} CPU-seconds a second, over {seconds:.0f} s")


if __name__ == "__main__":
    main()
