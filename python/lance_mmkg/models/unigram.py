"""SentencePiece's unigram tokenizer, over a mapped vocabulary.

The library builds a trie of all 250,000 pieces as it loads, which takes longer than loading the
model itself. Here it only normalises the text, and the pieces are looked up where they lie.
"""

import re
from functools import lru_cache
from math import inf
from pathlib import Path

import numpy as np

UNKNOWN = 0
_UNKNOWN_SCORE = -1000.0
# No piece reaches from one word into the next.
_WORD = re.compile("\u2581[^\u2581]*")


def export_unigram(model_file: Path, folder: Path) -> None:
    """Write a SentencePiece model as `Unigram` reads it."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto.FromString(model_file.read_bytes())
    normal = ModelProto.SentencePiece.NORMAL
    rows = sorted((it.piece, n, it.score) for n, it in enumerate(model.pieces) if it.type == normal)
    np.save(folder / "pieces.npy", np.array([piece for piece, _, _ in rows]))
    np.save(folder / "scores.npy", np.array([row[1:] for row in rows], "i4, f4"))
    del model.pieces[min(id_ for _, id_, _ in rows) + 1 :]
    (folder / "normalizer.model").write_bytes(model.SerializeToString())


class Unigram:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._normalizer = SentencePieceProcessor(model_file=str(folder / "normalizer.model"))
        self._pieces, self._scores = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in ("pieces", "scores")
        )
        self._longest = self._pieces.itemsize // np.dtype("U1").itemsize
        self._split = lru_cache(1 << 15)(self._likeliest_split)

    def encode(self, text: str, most: int) -> list[int]:
        """The ids of a text's first pieces. A run of unknown characters is one `UNKNOWN`."""
        ids: list[int] = []
        for word in _WORD.finditer(self._normalizer.normalize(text)):
            ids += self._split(word[0][: most * self._longest])
            if len(ids) >= most:
                break
        return ids[:most]

    def _likeliest_split(self, word: str) -> tuple[int, ...]:
        spans = [
            (start, end)
            for start in range(len(word))
            for end in range(start + 1, min(start + self._longest, len(word)) + 1)
        ]
        sought = np.array([word[start:end] for start, end in spans], self._pieces.dtype)
        places = self._pieces.searchsorted(sought).clip(max=len(self._pieces) - 1)
        nearest = zip(self._pieces[places].tolist(), self._scores[places].tolist(), strict=True)
        # For each length, the best score of so much of the word, and its last piece's start and id.
        best = [(0.0, 0, UNKNOWN), *[(-inf, 0, UNKNOWN)] * len(word)]
        for (start, end), (piece, (id_, score)) in zip(spans, nearest, strict=True):
            if piece != word[start:end]:
                id_, score = UNKNOWN, _UNKNOWN_SCORE if end == start + 1 else -inf
            if best[start][0] + score > best[end][0]:
                best[end] = best[start][0] + score, start, id_
        ids: list[int] = []
        end = len(word)
        while end:
            _, end, id_ = best[end]
            if id_ != UNKNOWN or ids[-1:] != [UNKNOWN]:
                ids.append(id_)
        return tuple(reversed(ids))
