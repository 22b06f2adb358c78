"""Peak memory of an ingest, by the video's length and by the number of photos.

    python benchmarks/ingest_memory.py [--minutes 1 10] [--photos 100 1000] [--no-model]

Each case runs in a process of its own, with speech detection on. Needs the ffmpeg program.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lance_mmkg import MediaGraph, MediaIngestor
from sample_footage import SAMPLES, ffmpeg


class NoModel:
    """Vectors of the real size, at no cost. The model adds a constant, and most of the time."""

    name, dim = "none", 768

    def embed_images(self, images: Sequence[bytes]) -> np.ndarray:
        return np.ones((len(images), self.dim), np.float32)


def measure(path: Path, with_model: bool) -> dict[str, float]:
    graph = MediaGraph.create(f"{path}.graph", embedder=None if with_model else NoModel())
    started = time.perf_counter()
    results = list(MediaIngestor(graph).ingest_all(path))
    assert all(result.status == "added" for result in results)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "peak_mb": round(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)),
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "frames": sum(result.frames for result in results),
    }


def video(minutes: float, scratch: str) -> Path:
    path = Path(scratch, f"{minutes:g} minutes.mkv")
    sound = ["-f", "lavfi", "-i", "sine", "-c:a", "flac"]
    looped = ["-stream_loop", -1, "-i", SAMPLES / "bikes.mp4"]
    ffmpeg(*looped, *sound, "-t", minutes * 60, "-c:v", "copy", path)
    return path


def photos(count: int, scratch: str) -> Path:
    path = Path(scratch, f"{count} photos")
    path.mkdir()
    looped = ["-stream_loop", -1, "-i", SAMPLES / "bigbuckbunny.mp4"]
    ffmpeg(*looped, "-vf", "hue=h=n/3", "-frames:v", count, "-q:v", 3, path / "%04d.jpg")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--photos", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--no-model", action="store_true", help=NoModel.__doc__)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for make, sizes in ((video, arguments.minutes), (photos, arguments.photos)):
            for path in (make(size, scratch) for size in sizes):
                figures = fresh.submit(measure, path, not arguments.no_model).result()
                print(json.dumps({"input": path.stem} | figures), flush=True)


if __name__ == "__main__":
    main()
