"""Whether a meeting ingests faster than it plays with every enricher on, and what each costs.

usage: python benchmarks/meeting_speed.py [--video FILE] [--captions]

The meeting is made up, unless one is given: 64 seconds at 720p, with a new slide every 8 seconds,
a speaker's camera in the corner and two people who talk in turns. Captions need a chat model, whose
speed is its server's, so they are on only if asked for.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.enrichers.registry import options
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from sample_footage import SAMPLES, ffmpeg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.meeting import MAN, WOMAN, chart, say
from support.slides import slide, talk

_SECONDS = 64
_WARM_UP_SECONDS = 6
_LINES = (
    "Good morning. Today we will go through the budget for next year, one line at a time.",
    "Before we start, Anna Smith in London asked whether the travel costs are included.",
    "They are, and they have grown by a fifth since the spring, mostly because of the new office.",
    "Then I suggest that we hire two engineers now, and wait with the third until the autumn.",
)


def made_up_meeting(folder: Path) -> Path:
    pause = np.zeros(SAMPLE_RATE // 2, np.float32)
    turns = [part for turn in zip(cycle([MAN, WOMAN]), _LINES) for part in (say(*turn), pause)]
    sound = np.resize(np.concatenate(turns), _SECONDS * SAMPLE_RATE)
    (folder / "sound.wav").write_bytes(encode_wav(sound))
    slides = []
    for number, line in enumerate(_LINES):
        slides += [slide(f"Item {number + 1}", line[:45], line[45:])] * 4
        slides += [chart(*np.roll([3, 5, 6, 8, 10], number))] * 4
    camera = ["-stream_loop", -1, "-i", SAMPLES / "carphone_pristine.mp4"]
    layout = "[0]scale=1280:720,fps=25[a];[1]scale=320:240[b];[a][b]overlay=W-w:H-h"
    inputs = ["-i", talk(folder / "slides.mp4", slides), *camera, "-i", folder / "sound.wav"]
    encoding = ["-filter_complex", layout, "-t", _SECONDS, "-preset", "ultrafast"]
    ffmpeg(*inputs, *encoding, folder / "meeting.mp4")
    return folder / "meeting.mp4"


def _timed(enrich: Callable, name: str, costs: Counter) -> Callable:
    def run(*arguments: object) -> None:
        started = time.process_time()
        enrich(*arguments)
        costs[name] += time.process_time() - started

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--captions", action="store_true")
    given = parser.parse_args()
    chosen = dict.fromkeys(options(), True) | {"captions": given.captions}
    with TemporaryDirectory() as place:
        folder = Path(place)
        video, costs = given.video or made_up_meeting(folder), Counter[str]()
        ffmpeg("-i", video, "-t", _WARM_UP_SECONDS, "-c", "copy", start := folder / "start.mkv")
        ingestor = MediaIngestor(graph := MediaGraph.create(folder / "graph"), **chosen)
        for enricher in ingestor.options.enrichers:
            enricher.enrich = _timed(enricher.enrich, enricher.name, costs)
        for label, file in (("its start, loading the models", start), ("the meeting", video)):
            costs.clear()
            wall, processor = time.perf_counter(), time.process_time()
            asset = ingestor.ingest(file).asset_id
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            [length] = [row["duration"] for row in graph.assets().to_pylist() if row["id"] == asset]
            print(f"{label}: {length:.0f} s in {wall:.1f} s ({processor:.1f} processor seconds)")
        print(f"{length / wall:.2f}x as fast as it plays, with {len(graph.people())} people found")
        costs["decoding, embedding and writing"] = processor - costs.total()
        for name, cost in costs.most_common():
            print(f"{cost / length:6.3f} processor seconds a second: {name}")


if __name__ == "__main__":
    main()
