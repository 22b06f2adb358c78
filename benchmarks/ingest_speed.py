"""Ingest beside the plain pipeline, a still meeting beside its own length, and a supercut.

    python benchmarks/ingest_speed.py VIDEO [--speech RECORDING]

The plain pipeline is PySceneDetect, then ffmpeg for the clips, then float32 open_clip on the same
frames, each with its defaults. With `--speech`, the recording takes the place of the video's sound,
and the plain pipeline also runs faster-whisper on our int8 model. It stores nothing and marks no
sounds; ours does both, and is also timed without sounds. They take turns, with their models loaded.
Needs the ffmpeg program.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import av
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scenedetect
from faster_whisper import WhisperModel
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.models import DEFAULT_SPEECH_MODEL, picture_model, whisper
from lance_mmkg.models.clip import Clip
from lance_mmkg.store import MEDIA
from PIL import Image
from sample_footage import SAMPLES, ffmpeg

BATCH = 8


def ingest(video: Path, scratch: str, sounds: bool = True) -> MediaGraph:
    graph = MediaGraph.create(f"{mkdtemp(dir=scratch)}/graph")
    MediaIngestor(graph, sounds=sounds).ingest(video)
    return graph


def with_speech(video: Path, recording: Path, scratch: str) -> Path:
    with av.open(video) as container:
        seconds = container.duration / av.time_base
    inputs = ["-i", video, "-stream_loop", -1, "-i", recording, "-map", "0:v", "-map", "1:a"]
    ffmpeg(*inputs, "-t", seconds, "-c:v", "copy", spoken := Path(scratch, "spoken.mkv"))
    return spoken


def plain_pipeline(
    video: Path, times: list[float], model: Clip, listener: WhisperModel | None, scratch: str
) -> np.ndarray:
    if listener and not list(listener.transcribe(str(video))[0]):
        raise SystemExit("faster-whisper heard no speech")
    folder = Path(mkdtemp(dir=scratch))
    scenes = scenedetect.detect(str(video), scenedetect.ContentDetector(), start_in_scene=True)
    if scenedetect.split_video_ffmpeg(str(video), scenes, output_dir=folder):
        raise SystemExit("ffmpeg failed")
    pictures: list[Image.Image] = []
    with av.open(video) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            if len(pictures) < len(times) and frame.time > times[len(pictures)] - 0.01:
                pictures.append(frame.to_image())
                pictures[-1].save(folder / f"{len(pictures)}.jpg", quality=90)
    batches = (pictures[start : start + BATCH] for start in range(0, len(pictures), BATCH))
    return np.concatenate([model.encode_pictures(batch) for batch in batches])


def stored(graph: MediaGraph, node_type: str) -> dict[str, list]:
    """Ids, vectors and times in seconds, in order."""
    rows = graph.table(MEDIA).to_table(["id", "embedding", "start_time", "end_time", "type"])
    rows = rows.filter(pc.equal(rows["type"].cast(pa.string()), node_type)).sort_by("start_time")
    seconds = {
        name: rows[name].cast(pa.int64()).to_numpy() / 1e6 for name in rows.schema.names[2:4]
    }
    return rows.select(["id", "embedding"]).to_pydict() | seconds


def timed(work: Callable[[], object]) -> tuple[float, float, object]:
    """Seconds by the clock and of CPU, child processes included, and the result."""
    started, cpu = time.perf_counter(), sum(os.times()[:4])
    result = work()
    return time.perf_counter() - started, sum(os.times()[:4]) - cpu, result


def against_plain(video: Path, has_speech: bool, rounds: int, scratch: str) -> dict[str, float]:
    listener = whisper._load(DEFAULT_SPEECH_MODEL) if has_speech else None
    model = Clip(picture_model().name)
    model.encode_pictures([Image.new("RGB", (64, 64))])
    ours, no_sounds, plain = [], [], []
    for _ in range(rounds):
        no_sounds.append(timed(lambda: ingest(video, scratch, sounds=False)))
        ours.append(timed(lambda: ingest(video, scratch)))
        graph = ours[-1][2]
        frames = stored(graph, "IMAGE")
        plain.append(
            timed(partial(plain_pipeline, video, frames["start_time"], model, listener, scratch))
        )
    exact = plain[-1][2] / np.linalg.norm(plain[-1][2], axis=1, keepdims=True)
    figures = {
        f"{name}_{unit}": median(run[index] for run in runs)
        for name, runs in (("ours", ours), ("no_sounds", no_sounds), ("plain", plain))
        for index, unit in enumerate(("s", "cpu_s"))
    }
    return figures | {
        "times_faster": figures["plain_s"] / figures["ours_s"],
        "times_faster_with_no_sounds": figures["plain_s"] / figures["no_sounds_s"],
        "mean_cosine_to_plain": float(np.mean(np.sum(exact * frames["embedding"], axis=1))),
        "stored_mb": sum(path.stat().st_size for path in Path(graph.uri).rglob("*")) / 1e6,
        **supercut_of_a_minute(graph, scratch),
    }


def supercut_of_a_minute(graph: MediaGraph, scratch: str) -> dict[str, float]:
    clips, ids, length = stored(graph, "VIDEO_CLIP"), [], 0.0
    for clip_id, seconds in cycle(
        zip(clips["id"][::-1], (clips["end_time"] - clips["start_time"])[::-1], strict=True)
    ):
        ids.append(clip_id)
        if (length := length + seconds) >= 60:
            break
    return {"supercut_minute_s": timed(lambda: graph.supercut(ids, f"{scratch}/cut.mp4"))[0]}


def still_meeting(seconds: int, scratch: str) -> dict[str, float]:
    """One 720p picture under changing sensor noise, with a silent sound track."""
    loop, meeting = Path(scratch, "loop.mp4"), Path(scratch, "meeting.mp4")
    still = "trim=end_frame=1,scale=1280:720,setsar=1,loop=99:1,setpts=N/25/TB,noise=c0s=3:c0f=t"
    ffmpeg("-i", SAMPLES / "carphone_pristine.mp4", "-vf", still, "-r", 25, loop)
    silence = ["-f", "lavfi", "-i", "anullsrc"]
    ffmpeg("-stream_loop", -1, "-i", loop, *silence, "-t", seconds, "-c:v", "copy", meeting)
    clock, cpu, _ = timed(lambda: ingest(meeting, scratch))
    return {"meeting_s": clock, "meeting_cpu_s": cpu, "meeting_times_real_time": seconds / clock}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path, nargs="?", default=SAMPLES / "bikes.mp4")
    parser.add_argument("--speech", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--meeting-seconds", type=int, default=60)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        ingest(SAMPLES / "bigbuckbunny.mp4", scratch)  # Loads the picture and voice models.
        video, speech = arguments.video, arguments.speech
        video = with_speech(video, speech, scratch) if speech else video
        figures = against_plain(video, bool(speech), arguments.rounds, scratch)
        figures |= still_meeting(arguments.meeting_seconds, scratch)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
