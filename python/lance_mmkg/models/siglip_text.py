"""SigLIP's text tower. It pads every text to 64 tokens and attends to them all, padding too."""

import html
import string
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from lance_mmkg.models.english import require_readable
from lance_mmkg.models.siglip_checkpoints import Siglip
from lance_mmkg.models.text_encoder import TextEncoder

_CONTEXT = 64
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation) | {"_": " "})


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

        with ThreadPoolExecutor(1) as pool:
            loaded = pool.submit(tokenizer)
            self._layers = TextEncoder(folder)
            self._tokenizer = loaded.result()
        self._projection, self._bias = (np.load(folder / f"{it}.npy") for it in ("weight", "bias"))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        padding = [self._tokenizer.padding] * _CONTEXT
        ends = self._layers.encode(
            (self._tokenizer.encode(it) + padding)[:_CONTEXT] for it in texts
        )
        # `@` would wake BLAS's threads, which then spin on the cores that search needs.
        return np.einsum("tc,oc->to", ends, self._projection) + self._bias


def _canonical(text: str) -> str:
    """The text as the model was trained to see it: lower case, with no punctuation."""
    # Plain ASCII needs no mending, and ftfy is slow to import.
    if not (text.isascii() and text.isprintable()) or "&" in text:
        import ftfy

        text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.translate(_NO_PUNCTUATION).lower().split())
