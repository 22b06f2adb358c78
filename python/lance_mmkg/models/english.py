"""What a model that knows only English can read.

To such a model all text in another language looks alike, so its vectors would match each other.
"""

import re
import unicodedata
from collections.abc import Callable

from lance_mmkg.errors import UnreadableQueryError

WORD = re.compile(r"[^\W\d_]+")
ONLY_ENGLISH = {"the", "and", "of", "to", "is", "it", "that", "this", "with", "you", "they", "we"}
"""Other languages share many words with English, but few of its smallest."""

# Language identifiers take a name or a term for foreign, and most queries are as short as those.
# So only grammar counts: small words that are not English, and seldom part of a name.
_FOREIGN_GRAMMAR = frozenset(
    WORD.findall("""
    une avec dans sont qui quand où cette una unos unas por que qué cuando cuándo donde dónde está
    sobre uma não quando onde gli nella sul sulla ein eine einen einem einer eines und auf für
    ist wann nicht een het voor naar wanneer ett och på är ikke inte się nie przez kiedy gdzie
    czy egy és bir için nerede dengan untuk sebuah seorang kapan mga một của và có
    """)
)
# These are also in names, such as El Niño. They count among two or more words that are all unknown.
_ARTICLES = frozenset(WORD.findall("un um el il la le las les los der das dem"))
# Beyond the letters that English borrows with words such as café, œuvre and Māori.
_FOREIGN_LETTER = re.compile("(?![œāēīōū])[ß\u0100-\u024f\u1e00-\u1eff]")
_QUOTED_CHARS = 40


def require_readable(
    text: str, model: str, knows: Callable[[str], bool], unknown_share: float = 0
) -> None:
    """Refuse a query in another language, or one with half of its tokens unknown, as emoji are.

    `knows` says whether a lower-case word is one token of the model's.
    """
    words = WORD.findall(unicodedata.normalize("NFKC", text))
    unread = next(filter(_is_in_another_script, words), None)
    if unread or unknown_share >= 0.5 or _is_foreign_phrase(words, knows):
        quoted = (unread or text)[:_QUOTED_CHARS]
        raise UnreadableQueryError(
            f"the model {model} knows only English, and cannot read {quoted!r}; ask in English, "
            "with capitals for names, or give the graph multilingual models with `mmkg reembed`"
        )


def _is_in_another_script(word: str) -> bool:
    """A lone Greek letter, as in 5 μm, is a symbol."""
    if word.isascii():
        return False
    names = (unicodedata.name(letter, "") for letter in word)
    others = [name for name in names if not name.startswith(("LATIN", "MODIFIER"))]
    return len(others) > 1 or not all(name.startswith("GREEK") for name in others)


def _is_foreign_phrase(words: list[str], knows: Callable[[str], bool]) -> bool:
    """Whether words have another language's grammar or letters, and are mostly not English."""
    if len(words) < 2 or not ONLY_ENGLISH.isdisjoint(map(str.lower, words)):
        return False
    # A capital marks a name, unless it only begins the sentence.
    plain = [word for word in words if word.islower()]
    small = {*plain, words[0].lower()} if words[0].istitle() and words[1].islower() else {*plain}
    rest = [word for word in map(str.lower, words) if word not in _FOREIGN_GRAMMAR | _ARTICLES]
    known = (word for word in rest if word.isascii() and (len(word) == 1 or knows(word)))
    if small & _FOREIGN_GRAMMAR or any(map(_FOREIGN_LETTER.search, plain)):
        return 2 * sum(map(len, known)) < sum(map(len, rest))
    return bool(small & _ARTICLES) and len(rest) > 1 and not any(known)
