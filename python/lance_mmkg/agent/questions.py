"""What the wording of an English question settles without a model."""

import re
from collections.abc import Iterable
from typing import Literal

from lance_mmkg.search.words import stems

Direction = Literal["before", "after"]

_BEFORE = re.compile(r"\b(?:why|before|how come|cause[ds]?|le(?:d|ads?) (?:up )?to)\b", re.I)
_AFTER = re.compile(r"\b(?:after(?:wards?)?|happen(?:s|ed)? next)\b", re.I)
_ASKS_FOR_ORDER = re.compile(
    r"^(?:and )?(?:(?:why|how come)(?: (?:do|does|did|is|are|was|were))?(?: there)?"
    r"|what (?:caused|led (?:up )?to)"
    r"|(?:what|who)\b.*? (?:before|after(?:wards?)?|next(?! to))"
    r"|what\b.*? (?:said|say|heard|happens?|happened|shown|seen) (?:while|when)|before|after)\b",
    re.I,
)
_US = re.compile(r"\b(?:i|my|we|our|your?|thanks|repeat|summari[sz]e)\b", re.I)
_YOU_SAID = re.compile(r"\bdid you\b|\byou said\b|\byour\b", re.I)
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
        "overview happen going see seen show shown said say contain give tell please could main "
        "key point topic takeaway recap gist whole entire full everything transcript talk talked "
        "discuss spoken speaker speech meeting lecture audio photo picture screen visible appear "
        "hear heard scene moment around mark brief briefly detail sentence few word do does "
        "did"
    )
)
_COMING = "first just arrive enter come came walk turn up leave left"
_ABOUT_FILES = frozenset(
    stems(
        "many much long longest shortest length duration total hour minute second number count "
        "list name kind type video file recording photo picture image sound audio footage library "
        "collection people person speaker know known last altogether stored"
    )
)
_COUNTS = re.compile(
    r"\b(?:how (?:many|much|long)|number of|list|longest|shortest|duration|length|total|who"
    r"|(?:which|what) (?:\w+ )?(?:videos|files|recordings|photos|people)|library|collection)\b",
    re.I,
)
_SUMS_UP = re.compile(
    r"\b(?:summar\w+|overview|recap|gist|transcri\w+|(?:main|key) (?:points|topics))\b"
    r"|^what(?:'s| is| was| are) .* about\W*$",
    re.I,
)
_APPEARS = re.compile(
    r"\b(?:first|appear\w*|(?:show|turn)(?:s|ed)? up|arriv\w+|enter\w*|(?:comes?|came|walk\w*) in"
    r"|(?:comes?|came) into|is (?:seen|shown))\b",
    re.I,
)
_NOT_THE_FIRST = re.compile(r"\b(?:last|again|second time)\b", re.I)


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


def is_about_its_answers(question: str) -> bool:
    """Whether only an earlier turn could answer it, like "What did you say?"."""
    return bool(_YOU_SAID.search(question)) and is_about_the_conversation(question)


def is_general(question: str) -> bool:
    """Whether it names nothing to look for, like "What is this video about?"."""
    words = stems(question)
    return bool(words) and _GENERAL.issuperset(words) and not direction(question)


def names_more_than(question: str, names: Iterable[str] = ()) -> bool:
    """Whether it has something to look for besides some names."""
    return bool(set(stems(question)) - _GENERAL - set(stems(" ".join([_COMING, *names]))))


def is_about_the_files(question: str) -> bool:
    """Whether a list of files and people answers it, as it does "How many videos are there?"."""
    return bool(_COUNTS.search(question)) and (_ABOUT_FILES | _GENERAL).issuperset(stems(question))


def asks_for_summary(question: str) -> bool:
    """Whether it wants the whole of whatever file it names."""
    return bool(_SUMS_UP.search(question))


def asks_for_first(question: str) -> bool:
    """Whether it counts from where a thing is first seen."""
    return bool(_APPEARS.search(question)) and not _NOT_THE_FIRST.search(question)


def points_back(question: str) -> bool:
    """Whether it may lean on an earlier turn."""
    return bool(_PRONOUN.search(question) or _US.search(question))
