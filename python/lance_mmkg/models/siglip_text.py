"""The default model's text tower, which leaves out the padding that does not depend on the text.

SigLIP pads every text to 64 tokens and attends to them all, so padding cannot be dropped. But it
uses some places as fixed registers, whose keys and values hardly change from one short text to
the next. Those are worked out once.
"""

import html
import string
from pathlib import Path

import numpy as np

from lance_mmkg.models.runtime import open_session

_CONTEXT = 64
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation) | {"_": " "})

# Of this checkpoint's places, those that each move a vector least when held at the values that
# `_ORDINARY_TEXT` gives them. Together they move it about as much as int8 does.
_REGISTERS = [16, 17, 18, 22, 23, 39, 48, 49, 52, 55, 58, 61]
_ORDINARY_TEXT = "a photo of a person"
# A text of more tokens than this starts to use them.
_SHORT = 14


class TextTower:
    """Runs a folder that `export_text` wrote. Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_CONTEXT)
        self._tokenizer.enable_padding(length=_CONTEXT, pad_id=self._tokenizer.token_to_id("</s>"))
        self._table = np.load(folder / "tokens.npy", mmap_mode="r")
        self._positions = np.load(folder / "positions.npy")
        self._session = open_session(folder / "model.onnx", spin=True)

        names = [it.name for it in self._session.get_inputs()[1:]]
        self._nothing_kept = dict.fromkeys(names, self._positions[None, :0])
        tokens, _ = self._embed(_ORDINARY_TEXT)
        _, *layers = self._session.run(None, {"tokens": tokens, **self._nothing_kept})
        kept = (layer.take(_REGISTERS, axis=1) for layer in layers)
        self._registers = dict(zip(names, kept, strict=True))
        self._vector = [self._session.get_outputs()[0].name]

    def encode(self, text: str) -> np.ndarray:
        tokens, length = self._embed(text)
        if length <= _SHORT:
            inputs = {"tokens": np.delete(tokens, _REGISTERS, axis=1), **self._registers}
        else:
            inputs = {"tokens": tokens, **self._nothing_kept}
        return self._session.run(self._vector, inputs)[0].ravel()

    def _embed(self, text: str) -> tuple[np.ndarray, int]:
        """The model's input, and how many of its tokens are not padding."""
        encoded = self._tokenizer.encode(_canonical(text))
        return (self._table[encoded.ids] + self._positions)[None], sum(encoded.attention_mask)


def _canonical(text: str) -> str:
    """The text as the model was trained to see it: lower case, with no punctuation."""
    import ftfy

    text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.translate(_NO_PUNCTUATION).lower().split())
