"""What a model that knows only English can read.

To such a model all text in another script looks alike, so its vectors would match each other.
"""

import re
import unicodedata

from lance_mmkg.errors import UnreadableQueryError

WORD = re.compile(r"[^\W\d_]+")
_QUOTED_CHARS = 40


def _other_script(text: str) -> str | None:
    """The first word that is not in Latin letters. A lone Greek one, as in 5 μm, is a symbol."""
    if text.isascii():
        return None
    for word in WORD.findall(unicodedata.normalize("NFKC", text)):
        names = (unicodedata.name(letter, "") for letter in word)
        others = [name for name in names if not name.startswith(("LATIN", "MODIFIER"))]
        if len(others) > 1 or (others and not others[0].startswith("GREEK")):
            return word
    return None


def require_readable(text: str, model: str, unknown_share: float = 0) -> None:
    """Refuse a query in another script, or one with half of its tokens unknown, as emoji are."""
    if unread := _other_script(text) or (text if unknown_share >= 0.5 else None):
        raise UnreadableQueryError(
            f"the model {model} knows only English, and cannot read {unread[:_QUOTED_CHARS]!r}; "
            "ask in English, or give the graph multilingual models with `mmkg reembed`"
        )
