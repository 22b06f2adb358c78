"""Vectors of frames and clips, with as few runs of the model as will do."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from lance_mmkg.ingest.likeness import is_alike_in_colour, is_alike_in_detail, shades

_REMEMBERED = 16
# Comparing with more than these in detail would cost a good part of a run of the model.
_COMPARED_IN_DETAIL = 3


@dataclass(eq=False)
class _Seen:
    """A frame that goes to the model."""

    jpeg: bytes
    thumbnail: np.ndarray
    vector: Any = None


class FrameEmbedder:
    """Embeds one file's frames in order. A frame that is a recent one over again shares its vector.

    Only frames that the model saw are compared with, so a slow drift cannot add up unseen.
    """

    def __init__(self, embedder: Any) -> None:
        self._embedder = embedder
        self._recent: deque[_Seen] = deque(maxlen=_REMEMBERED)
        self._shades = lru_cache(_COMPARED_IN_DETAIL + 1)(shades)

    def embed(self, jpegs: Sequence[bytes], thumbnails: Sequence[np.ndarray]) -> np.ndarray:
        """One vector for each frame."""
        stand_ins = [self._stand_in(*frame) for frame in zip(jpegs, thumbnails, strict=True)]
        if unseen := [each for each in dict.fromkeys(stand_ins) if each.vector is None]:
            vectors = self._embedder.embed_images([each.jpeg for each in unseen])
            for each, vector in zip(unseen, vectors, strict=True):
                each.vector = np.array(vector)  # The model may fill its output again.
        return np.stack([each.vector for each in stand_ins])

    def _stand_in(self, jpeg: bytes, thumbnail: np.ndarray) -> _Seen:
        """The frame whose vector this one takes, which may be itself."""
        alike = (seen for seen in self._recent if is_alike_in_colour(seen.thumbnail, thumbnail))
        for seen in islice(alike, _COMPARED_IN_DETAIL):
            if seen.jpeg == jpeg or is_alike_in_detail(self._shades(seen.jpeg), self._shades(jpeg)):
                self._recent.remove(seen)
                break
        else:
            seen = _Seen(jpeg, thumbnail)
        self._recent.appendleft(seen)
        return seen


def clip_vector(frame_vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The direction of the mean of a clip's frames."""
    total = np.sum(frame_vectors, axis=0)
    return total / (np.linalg.norm(total) or 1)
