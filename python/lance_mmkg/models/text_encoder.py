"""A text model's layers, in int8 on the engine's own encoder, with its tables of embeddings."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lance_mmkg import _native
from lance_mmkg.models.runtime import model_threads

LAYERS_FILE = "layers.bin"


def export_tables(folder: Path, tokens: np.ndarray, positions: np.ndarray) -> None:
    """Write the embedding of each token, and what is added to it at each position."""
    np.save(folder / "tokens.npy", tokens.astype(np.float16))
    np.save(folder / "positions.npy", positions)


class TextEncoder:
    """Runs a folder that has the tables and `LAYERS_FILE`. Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._layers = _native.Encoder(folder / LAYERS_FILE)
        self._tokens = np.asarray(np.load(folder / "tokens.npy", mmap_mode="r"))
        self._positions = np.load(folder / "positions.npy")

    def encode(self, token_ids: Iterable[Sequence[int]]) -> np.ndarray:
        """A vector for each text, which does not depend on the others."""
        texts = [self._tokens[ids] + self._positions[: len(ids)] for ids in token_ids]
        vectors = np.frombuffer(self._layers.encode(texts, model_threads()), np.float32)
        return vectors.reshape(len(texts), self._positions.shape[1])
