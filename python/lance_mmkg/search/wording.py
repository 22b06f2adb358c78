"""Reading a query: what it is about, and whether it asks for speech or for pictures."""

import re
import unicodedata
from dataclasses import dataclass

import lance

_SPEAKER = (
    r"(?:(?:the|a) (?:speaker|narrator|reader|presenter|man|woman|person|voice)|people"
    r"|(?:some|any)(?:one|body)|s?he|they|we|i|you|(?-i:[A-Z][\w.]*(?: [A-Z][\w.]*){0,2}))"
)
_SAYS = (
    r"(?:say(?:s|ing)?|said|mention(?:s|ed|ing)?|discuss(?:es|ed|ing)?"
    r"|(?:talk(?:s|ed|ing)?|speak(?:s|ing)?|spoke) (?:about|of))"
)
_IS = r"(?:do|does|did|is|are|was|were|can)"
_ASKS = re.compile(
    rf"^(?:(?:when|where|what|why|who|how|(?:at )?what (?:time|point|colou?r)) {_IS} (?:there )?"
    rf"|{_IS} there (?:any )?|how many |(?:please )?(?:show me|find(?: me)?) "
    r"(?:the (?:moment|scene|part|shot) (?:when|where|with) )?)"
    rf"| (?:doing|{_IS} there)$",
    re.IGNORECASE,
)
_SAID = re.compile(
    rf"^(?:{_SPEAKER} {_SAYS}(?: about| that)?|(?:[\w.]+ ){{0,3}}(?:say|said) about"
    rf"|mentions? of|(?:a )?(?:speech|talk(?:ing)?) about) "
    r"| (?:get )?(?:mentioned|discussed|talked about)$",
    re.IGNORECASE,
)
_SHOWN = re.compile(
    rf"^(?:we|i|you) see | (?:{_IS} )?(?:first )?(?:appear(?:s|ed)?|shown|visible|seen|on screen)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Wording:
    """A query without the question around it.

    "When did the speaker mention the budget?" has the topic "the budget" and asks for speech.
    """

    topic: str
    asks_for_speech: bool
    asks_for_pictures: bool


def read_query(text: str) -> Wording:
    """Find the topic of a query. Only English questions are recognised; the rest is kept whole."""
    whole = " ".join(unicodedata.normalize("NFKC", text).split())
    topic = _ASKS.sub("", whole.rstrip("?!. "))
    topic, said = _SAID.subn("", topic)
    topic, shown = _SHOWN.subn("", topic)
    quoted = re.fullmatch('["\u201c](.+)["\u201d]', topic)
    return Wording(quoted[1] if quoted else topic or whole, bool(said or quoted), bool(shown))


def stems(text: str, *, keep_stop_words: bool = False) -> list[str]:
    """A text's words as full-text search compares them: without case, accents or endings."""
    tokens = lance.tokenize(
        unicodedata.normalize("NFKC", text).replace("\u2019", "'"),
        base_tokenizer="icu",
        remove_stop_words=not keep_stop_words,
    )
    return [token.text for token in tokens]
