"""Vectors of frames and clips, with as few runs of the model as will do."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

_THUMBNAIL_SIZE = (32, 32)
# The most that any one cell of a thumbnail may change, out of 255. The worst cell is judged and
# not the mean, so that a small object in a still scene is never averaged away. Frames this alike
# differ in their vectors no more than two frames of an empty room do.
_UNNOTICEABLE = 24


def thumbnail(image: Image.Image) -> np.ndarray:
    """A picture's mean colours on a coarse grid, in which sensor and codec noise cancel out."""
    return np.asarray(image.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX), np.int16)


class FrameEmbedder:
    """Embeds one file's frames in order. A frame that looks like a recent one shares its vector.

    Only frames that the model saw are compared with, so a slow drift cannot add up unseen.
    """

    def __init__(self, embedder: Any) -> None:
        self._embedder = embedder
        self._recent: deque[tuple[np.ndarray, int]] = deque(maxlen=16)
        self._vectors: dict[int, np.ndarray] = {}
        self._count = 0

    def embed(self, jpegs: Sequence[bytes], thumbnails: Sequence[np.ndarray]) -> np.ndarray:
        """One vector for each frame."""
        keys, unseen = [], {}
        for jpeg, small in zip(jpegs, thumbnails, strict=True):
            key = self._lookalike(small)
            if key is None:
                key = self._count = self._count + 1
                unseen[key] = jpeg
                self._recent.appendleft((small, key))
            keys.append(key)
        if unseen:
            vectors = self._embedder.embed_images(list(unseen.values()))
            self._vectors.update(zip(unseen, vectors, strict=True))
        embedded = np.stack([self._vectors[key] for key in keys])
        self._vectors = {key: self._vectors[key] for _, key in self._recent}
        return embedded

    def _lookalike(self, small: np.ndarray) -> int | None:
        alike = (key for seen, key in self._recent if np.abs(seen - small).max() <= _UNNOTICEABLE)
        return next(alike, None)


def clip_vector(frame_vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The direction of the mean of a clip's frames."""
    total = np.sum(frame_vectors, axis=0)
    return total / (np.linalg.norm(total) or 1)
