"""Turning a model's batches into one matrix of unit vectors."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")

_BATCH = 16


def unit_vectors(
    items: Sequence[T], encode: Callable[[Sequence[T]], np.ndarray], dim: int
) -> np.ndarray:
    """Encode the items a few at a time, so that memory does not grow with their number."""
    if isinstance(items, str | bytes):
        raise TypeError(f"expected a list of items to embed, not one {type(items).__name__}")
    vectors = np.empty((len(items), dim), np.float32)
    for start in range(0, len(items), _BATCH):
        vectors[start : start + _BATCH] = encode(items[start : start + _BATCH])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
