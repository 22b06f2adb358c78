"""Made-up videos of 500 frames, one a second, whose 768-d vectors cluster by topic and scene."""

from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
from lance_mmkg import MediaGraph

DIM = 768
FRAMES = 500
_SCENE_FRAMES = 20
_TOPICS = np.random.default_rng(0).standard_normal((300, DIM), np.float32)


def vectors(video: int) -> np.ndarray:
    random = np.random.default_rng([1, video])
    count = FRAMES // _SCENE_FRAMES
    scenes = random.choice(_TOPICS, count) + 0.7 * random.standard_normal((count, DIM), np.float32)
    frames = scenes.repeat(_SCENE_FRAMES, 0) + 0.5 * random.standard_normal(
        (FRAMES, DIM), np.float32
    )
    return frames / np.linalg.norm(frames, axis=1, keepdims=True)


def frame_id(video: int, frame: int) -> str:
    scattered = (video * FRAMES + frame + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835
    return str(UUID(int=scattered % 2**128))


def rows(video: int, payload_bytes: int = 100) -> dict[str, Any]:
    """The arguments of `append` for one video."""
    ids = [frame_id(video, frame) for frame in range(FRAMES)]
    random = np.random.default_rng([2, video])
    seconds = np.arange(FRAMES, dtype=float)
    return {
        "media": {
            "id": ids,
            "type": ["IMAGE"] * FRAMES,
            "blob_data": [random.bytes(payload_bytes) for _ in ids],
            "embedding": vectors(video),
            "start_time": seconds,
            "end_time": seconds,
            "asset_id": [f"video-{video}"] * FRAMES,
        },
        "temporal_edges": {
            "source_id": ids[:-1],
            "target_id": ids[1:],
            "type": ["NEXT_FRAME"] * (FRAMES - 1),
        },
        "assets": [{"id": f"video-{video}", "name": f"{video}.mp4"}],
    }


def build(folder: Path, frames: int) -> MediaGraph:
    graph = MediaGraph.create(folder, DIM)
    with graph.transaction() as writes:
        for video in range(frames // FRAMES):
            writes.append(**rows(video))
    return graph
