"""The words of a query, in scripts with spaces and without."""

import re
import unicodedata

from lance_mmkg import _native

_SYLLABIC = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff\uac00-\ud7af"  # Han and Hangul
_ALPHABETIC = "\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Kana, Thai and its kin
UNSPACED = _SYLLABIC + _ALPHABETIC
"""The letters, as a character class holds them, of which a word is found inside any run."""

_SHORT = re.compile(f"(?=.{{1,3}}$)[{_ALPHABETIC}]*[{_SYLLABIC}]?[{_ALPHABETIC}]*")


def stems(text: str, *, keep_stop_words: bool = False) -> list[str]:
    """A text's words without case, accents or endings."""
    return _tokens(text, stem=True, keep_stop_words=keep_stop_words)


def keywords(text: str) -> list[str]:
    """A text's words, less the commonest of many languages unless it has no others."""
    return _tokens(text) or _tokens(text, keep_stop_words=True)


def turns_up_by_chance(word: str) -> bool:
    """Whether a word is so short that other words hold it, in a script without spaces."""
    return bool(_SHORT.fullmatch(word))


def _tokens(text: str, *, stem: bool = False, keep_stop_words: bool = False) -> list[str]:
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    # The tokenizer would take a colon between letters for part of a Swedish word.
    text = text.replace(":", " ")
    return _native.tokenize(text, stem=stem, keep_stop_words=keep_stop_words)
