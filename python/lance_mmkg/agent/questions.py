"""What the wording of an English question settles without a model."""

import re
from typing import Literal

from lance_mmkg.search.words import stems

Direction = Literal["before", "after"]

_BEFORE = re.compile(r"\b(?:why|before|how come|cause[ds]?|le(?:d|ads?) (?:up )?to)\b", re.I)
_AFTER = re.compile(r"\b(?:after(?:wards?)?|happen(?:s|ed)? next)\b", re.I)
_ASKS_FOR_ORDER = re.compile(
    r"^(?:and )?(?:(?:why|how come)(?: (?:do|does|did|is|are|was|were))?(?: there)?"
    r"|what (?:caused|led (?:up )?to)"
    r"|(?:what|who)\b.*? (?:before|after(?:wards?)?|next(?! to))|before|after)\b",
    re.I,
)
_US = re.compile(r"\b(?:i|my|we|our|your?|thanks|repeat|summari[sz]e)\b", re.I)
_PRONOUN = re.compile(r"\b(?:its?|th(?:at|is|ose|ese|e[mny]|eir)|s?he|hi[ms]|her|one)\b", re.I)
_TALKING = frozenset(
    stems(
        "ask question answer say said tell told repeat summarise summarize conversation discuss "
        "previous last first earlier before far why please thanks could"
    )
)
_GENERAL = frozenset(
    stems(
        "video clip film footage recording library file describe summarise summarize summary "
        "overview happen going see seen show shown said contain give tell please could"
    )
)


def direction(question: str) -> Direction | None:
    """Whether the answer lies before or after the moment that the question names."""
    if _BEFORE.search(question):
        return "before"
    return "after" if _AFTER.search(question) else None


def event_in(question: str) -> str:
    """The thing to find: "the crash" in "What happened before the crash?"."""
    return _ASKS_FOR_ORDER.sub("", question.strip()).strip()


def is_about_the_conversation(question: str) -> bool:
    """Whether it speaks of nothing else, like "What did I ask first?"."""
    return bool(_US.search(question)) and _TALKING.issuperset(stems(question))


def is_general(question: str) -> bool:
    """Whether it names nothing to look for, like "What is this video about?"."""
    words = stems(question)
    return bool(words) and _GENERAL.issuperset(words) and not direction(question)


def points_back(question: str) -> bool:
    """Whether it may lean on an earlier turn."""
    return bool(_PRONOUN.search(question) or _US.search(question))
