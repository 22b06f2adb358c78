"""A graph of vectors, made up or read from a folder, and the same rows as plain arrays."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import made_up_library
import numpy as np
from lance_mmkg import MediaGraph

OBJECTS = 4
"""Each frame shows one of so many objects, for ten frames at a time."""


class Library:
    """A frame's id is its row of `matrix`, and a video's is its place in `videos`."""

    def __init__(self, videos: list[np.ndarray], folder: Path) -> None:
        self.matrix = np.concatenate(videos)
        self.starts = np.cumsum([0, *map(len, videos[:-1])])
        self.videos = np.split(self.matrix, self.starts[1:])
        self.objects = np.arange(len(self.matrix)) // 10 % OBJECTS
        if not folder.exists():
            self._write(folder)
        self.graph = MediaGraph.open(folder)

    @classmethod
    def made_up(cls, frames: int, folder: Path) -> "Library":
        count = frames // made_up_library.FRAMES
        return cls([made_up_library.vectors(video) for video in range(count)], folder)

    @classmethod
    def read(cls, vectors: Path, folder: Path) -> "Library":
        files = sorted(vectors.glob("*.npy"))
        return cls([made_up_library.normalised(np.load(f).astype("f4")) for f in files], folder)

    @cached_property
    def is_neighbour(self) -> np.ndarray:
        """For each row but the last, whether the next is of the same video."""
        return np.isin(np.arange(1, len(self.matrix)), self.starts, invert=True)

    def query(self, kind: Callable[..., np.ndarray], random: np.random.Generator) -> np.ndarray:
        video = self.videos[random.integers(len(self.videos))]
        return kind(video, random.integers(len(video)), random)

    def _write(self, folder: Path) -> None:
        graph = MediaGraph.create(folder, self.matrix.shape[1])
        names = [f"object-{number}" for number in range(OBJECTS)]
        with graph.transaction() as writes:
            writes.append(entities={"id": names, "type": ["OBJECT"] * OBJECTS, "name": names})
            for number, (start, video) in enumerate(zip(self.starts, self.videos, strict=True)):
                count = len(video)
                ids, seconds = [str(start + at) for at in range(count)], np.arange(float(count))
                writes.append(
                    assets=[{"id": str(number), "name": f"{number}.mp4"}],
                    media={
                        "id": ids,
                        "type": ["IMAGE"] * count,
                        "embedding": video,
                        "start_time": seconds,
                        "end_time": seconds,
                        "asset_id": [str(number)] * count,
                    },
                    temporal_edges={
                        "source_id": ids[:-1],
                        "target_id": ids[1:],
                        "type": ["NEXT_FRAME"] * (count - 1),
                    },
                    semantic_edges={
                        "source_id": ids,
                        "target_id": [names[shown] for shown in self.objects[start:][:count]],
                        "type": ["CONTAINS"] * count,
                    },
                )
