"""SentencePiece's unigram tokenizer, over a mapped vocabulary.

The library builds a trie of all 250,000 pieces as it loads, which takes longer than loading the
model itself. Here it only normalises the text, and the core looks the pieces up where they lie.
"""

from pathlib import Path

from lance_mmkg import _native

UNKNOWN = 0
# In characters. Text past what the wanted pieces can cover is not split.
_LONGEST_PIECE = 16


def export_unigram(model_file: Path, folder: Path) -> None:
    """Write a SentencePiece model as `Unigram` reads it."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto.FromString(model_file.read_bytes())
    normal = ModelProto.SentencePiece.NORMAL
    rows = [(it.piece, n, it.score) for n, it in enumerate(model.pieces) if it.type == normal]
    _native.Unigram.write(folder / "pieces.bin", rows)
    del model.pieces[rows[0][1] + 1 :]
    (folder / "normalizer.model").write_bytes(model.SerializeToString())


class Unigram:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._normalizer = SentencePieceProcessor(model_file=str(folder / "normalizer.model"))
        self._pieces = _native.Unigram(folder / "pieces.bin")

    def encode(self, text: str, most: int) -> list[int]:
        """The ids of a text's first pieces. A run of unknown characters is one `UNKNOWN`."""
        return self._pieces.split(self._normalizer.normalize(text)[: most * _LONGEST_PIECE], most)
