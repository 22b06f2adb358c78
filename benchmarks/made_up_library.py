"""Made-up videos of 500 frames, one a second, whose 768-d vectors lie as a real model's do.

As in 87,000 CLIP keyframes of news footage, three quarters of each vector is one direction that all
share, and the variance of the rest falls with the rank of its axis. Shots are of uneven length.
"""

from hashlib import shake_128
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
from lance_mmkg import MediaGraph

DIM = 768
FRAMES = 500
_MEAN_SHOT_FRAMES = 6
_SHARED, _VIDEO, _SHOT, _FRAME = 0.75, 0.25, 0.55, 0.25

_AXES = np.linalg.qr(np.random.default_rng(0).standard_normal((DIM, DIM)))[0].astype(np.float32)
_VARIANCES = 1 / np.arange(2, DIM + 1, dtype=np.float32)
_SPECTRUM = _AXES[1:] * np.sqrt(_VARIANCES / _VARIANCES.sum())[:, None]


def normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def vectors(video: int) -> np.ndarray:
    random = np.random.default_rng([1, video])
    shot_of = np.cumsum(random.random(FRAMES) < 1 / _MEAN_SHOT_FRAMES)
    whole, shots, frames = (
        random.standard_normal((count, DIM - 1), np.float32) for count in (1, FRAMES, FRAMES)
    )
    own = _VIDEO * whole + _SHOT * shots[shot_of] + _FRAME * frames
    return normalised(_SHARED * _AXES[0] + own @ _SPECTRUM)


def picture_like(video: np.ndarray, frame: int, random: np.random.Generator) -> np.ndarray:
    """A vector at a cosine of about 0.98 from a frame's, as another picture of it would have."""
    others = random.standard_normal(len(video), np.float32) @ (video - video.mean(axis=0))
    return normalised(video[frame] + 0.2 * normalised(others))


def text_like(video: np.ndarray, frame: int, random: np.random.Generator) -> np.ndarray:
    """A vector that is far from every frame's, and about 0.1 nearer to one, as its caption's is."""
    width = video.shape[1]
    shared_by_texts = normalised(np.random.default_rng(7).standard_normal(width, np.float32))
    noise = normalised(random.standard_normal(width, np.float32))
    shown = normalised(video[frame] - video.mean(axis=0))
    return normalised(0.8 * shared_by_texts + 0.55 * noise + 0.17 * shown)


def payload(frame: str, size: int) -> bytes:
    return shake_128(frame.encode()).digest(size)


def frame_id(video: int, frame: int) -> str:
    scattered = (video * FRAMES + frame + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835
    return str(UUID(int=scattered % 2**128))


def rows(video: int, payload_bytes: int = 100) -> dict[str, Any]:
    """The arguments of `append` for one video."""
    ids = [frame_id(video, frame) for frame in range(FRAMES)]
    seconds = np.arange(FRAMES, dtype=float)
    return {
        "media": {
            "id": ids,
            "type": ["IMAGE"] * FRAMES,
            "blob_data": [payload(frame, payload_bytes) for frame in ids],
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
