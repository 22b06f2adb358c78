"""SigLIP's text tower, which leaves out the padding that does not depend on the text.

SigLIP pads every text to 64 tokens and attends to them all, so padding cannot be dropped. But it
uses some places as fixed registers, whose keys and values hardly change from one short text to
the next. Those are worked out once.
"""

import html
import string
from pathlib import Path

import numpy as np

from lance_mmkg.models.english import require_readable
from lance_mmkg.models.runtime import open_with_tokenizer
from lance_mmkg.models.siglip_checkpoints import Siglip

_CONTEXT = 64
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation) | {"_": " "})

# The registers are held at the values that this text gives them.
_ORDINARY_TEXT = "a photo of a person"
# A text of more tokens than this starts to use them.
_SHORT = 14


class _MultilingualTokenizer:
    padding = 0
    _END = 1

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))

    def encode(self, text: str) -> list[int]:
        return [*self._pieces.encode(_canonical(text))[: _CONTEXT - 1], self._END]


class _EnglishTokenizer:
    padding = 1
    _UNKNOWN = 2

    def __init__(self, folder: Path, model: str) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_CONTEXT)
        self._model = model

    def encode(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(_canonical(text)).ids
        unknown_share = ids.count(self._UNKNOWN) / max(len(ids) - 1, 1)
        require_readable(text, self._model, self._knows, unknown_share)
        return ids

    def _knows(self, word: str) -> bool:
        return len(self._tokenizer.encode(word, add_special_tokens=False)) == 1


class TextTower:
    """Runs a folder that `export_text` wrote. Safe to share between threads."""

    def __init__(self, model: Siglip, folder: Path) -> None:
        def tokenizer() -> _MultilingualTokenizer | _EnglishTokenizer:
            if model.multilingual:
                return _MultilingualTokenizer(folder)
            return _EnglishTokenizer(folder, model.name)

        self._tokenizer, self._session = open_with_tokenizer(folder, tokenizer, spin=True)
        self._fixed = list(model.registers)
        self._table = np.load(folder / "tokens.npy", mmap_mode="r")
        self._positions = np.load(folder / "positions.npy")

        names = [it.name for it in self._session.get_inputs()[1:]]
        self._nothing_kept = dict.fromkeys(names, self._positions[None, :0])
        tokens, _ = self._embed(_ORDINARY_TEXT)
        _, *layers = self._session.run(None, {"tokens": tokens, **self._nothing_kept})
        kept = (layer.take(self._fixed, axis=1) for layer in layers)
        self._registers = dict(zip(names, kept, strict=True))
        self._vector = [self._session.get_outputs()[0].name]

    def encode(self, text: str) -> np.ndarray:
        tokens, length = self._embed(text)
        if length <= _SHORT:
            inputs = {"tokens": np.delete(tokens, self._fixed, axis=1), **self._registers}
        else:
            inputs = {"tokens": tokens, **self._nothing_kept}
        return self._session.run(self._vector, inputs)[0].ravel()

    def _embed(self, text: str) -> tuple[np.ndarray, int]:
        """The model's input, and how many of its tokens are not padding."""
        ids = self._tokenizer.encode(text)
        padded = ids + [self._tokenizer.padding] * (_CONTEXT - len(ids))
        return (self._table[padded] + self._positions)[None], len(ids)


def _canonical(text: str) -> str:
    """The text as the model was trained to see it: lower case, with no punctuation."""
    import ftfy

    text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.translate(_NO_PUNCTUATION).lower().split())
