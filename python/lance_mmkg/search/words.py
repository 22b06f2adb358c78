"""Matching words as they are spelled, in scripts with spaces and without."""

import re
import unicodedata
from collections.abc import Sequence

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SYLLABIC = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff\uac00-\ud7af"  # Han and Hangul
_ALPHABETIC = "\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Kana, Thai and its kin
_UNSPACED = re.compile(f"[{_SYLLABIC}{_ALPHABETIC}]+")
# Anything shorter turns up by chance inside other words.
_DISTINCTIVE = re.compile(f".{{4,}}|.*[{_SYLLABIC}].*[{_SYLLABIC}].*")


def stems(text: str, *, keep_stop_words: bool = False) -> list[str]:
    """A text's words as full-text search compares them: without case, accents or endings."""
    tokens = lance.tokenize(
        unicodedata.normalize("NFKC", text).replace("\u2019", "'"),
        base_tokenizer="icu",
        max_token_length=None,
        remove_stop_words=not keep_stop_words,
    )
    return [token.text for token in tokens]


def spaced(words: Sequence[str]) -> str:
    """A text's words in the form that `holding` searches."""
    return f" {' '.join(words)} "


def holding(texts: pa.Array, words: Sequence[str]) -> np.ndarray:
    """Which `spaced` texts hold these words, one after the other."""
    letters = "".join(words)
    if not _UNSPACED.fullmatch(letters):
        return pc.match_substring(texts, spaced(words)).to_numpy(zero_copy_only=False)
    # Where such a script's words end is a guess that changes with their neighbours, and Korean
    # joins its particles on.
    pattern = " ?".join(letters)
    if not _DISTINCTIVE.fullmatch(letters):
        pattern = f" {pattern} "
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
