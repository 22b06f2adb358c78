"""The times that an English question names: "at 0:45", "in the last ten seconds", "at the end"."""

import re
from typing import NamedTuple

_WORDS = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: count for count, word in enumerate(_WORDS.split(), 1)}
_NUMBERS |= {"a": 1, "an": 1, "few": 5, "fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40}
_NUMBERS |= {"forty-five": 45, "fifty": 50, "sixty": 60, "ninety": 90}
_UNITS = {"h": 3600, "m": 60, "s": 1}
_EDGE_SECONDS = 5

_NUMBER = rf"(?:\d{{1,6}}(?:\.\d+)?|(?:{'|'.join(sorted(_NUMBERS, reverse=True))})(?=[ -]))"
_UNIT = r"(?:hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)(?![a-z])"
_AMOUNT = rf"{_NUMBER}[ -]?{_UNIT}"
_CLOCK = r"(?<![\d:])\d{1,3}(?::[0-5]\d){1,2}(?:\.\d+)?(?!:?\d| ?[ap]\.?m\b)"
_TIME = rf"(?>{_CLOCK}|{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT})*|(?:second|minute) \d{{1,6}}\b)"
_FILE = r"(?:it|(?:the|this|that) (?:video|clip|film|file|recording|footage|meeting|talk))"
_NO_OFFSET = r"(?! (?:before|after|later|earlier|long))"
_FORMS = "|".join(
    (
        rf"(?:(?:between|from) |(?={_CLOCK} ?[-\u2013]))"
        rf"(?P<first>{_CLOCK}|{_AMOUNT}|{_NUMBER}) ?(?:and|to|until|[-\u2013]) ?"
        rf"(?P<last>{_TIME})",
        rf"the (?P<edge>first|opening|last|final) (?P<length>{_AMOUNT}|minute|hour){_NO_OFFSET}",
        rf"(?:at|around|near|by|until|before|after) (?:about |around )?(?:the )?(?P<at>{_TIME})"
        rf"{_NO_OFFSET}(?: (?:mark|in(?:to)?)\b)?",
        rf"(?P<into>{_TIME}) (?:mark\b|into\b|in(?=\W*$|,| {_FILE}\b| \S+\.\w))",
        rf"(?P<clock>{_CLOCK})",
        rf"(?:(?:at|in|near|towards?) the (?:very )?|how does (?:{_FILE} )?)"
        rf"(?P<end>start|begin(?:ning)?|end)\b(?! of (?!{_FILE}\b|\W*$))",
    )
)
_NAMED_TIME = re.compile(rf"\b(?:{_FORMS})", re.IGNORECASE)


class NamedTime(NamedTuple):
    """Seconds from a file's start, or back from its end. An instant has `start == end`."""

    start: float
    end: float
    from_the_end: bool = False

    def within(self, duration: float) -> tuple[float, float]:
        """Its seconds in a file of this length."""
        if self.from_the_end:
            return max(duration - self.end, 0), duration - self.start
        return self.start, self.end


def named_times(question: str) -> list[NamedTime]:
    """Each time that the question names."""
    return [_read(found) for found in _NAMED_TIME.finditer(question.lower())]


def without_times(question: str) -> str:
    """What is left to search for."""
    return _NAMED_TIME.sub("", question).strip()


def _read(found: re.Match[str]) -> NamedTime:
    if found["end"]:
        return NamedTime(0, _EDGE_SECONDS, found["end"] == "end")
    if found["edge"]:
        length = _seconds(found["length"]) or _UNITS[found["length"][0]]
        return NamedTime(0, length, found["edge"] in ("last", "final"))
    if first := found["first"]:
        # In "between 10 and 20 seconds", the first number has the unit of the second.
        units = re.findall(rf"(?<![a-z]){_UNIT}", found["last"]) or ["s"]
        start, end = sorted([_seconds(f"{first} {units[0]}"), _seconds(found["last"])])
        return NamedTime(start, end)
    instant = _seconds(found["at"] or found["into"] or found["clock"])
    return NamedTime(instant, instant)


def _seconds(time: str) -> float:
    if clock := re.match(_CLOCK, time):
        return sum(float(part) * 60**n for n, part in enumerate(reversed(clock[0].split(":"))))
    if counted := re.match(r"(second|minute) (\d+)", time):
        return int(counted[2]) * _UNITS[counted[1][0]]
    amounts = re.findall(rf"({_NUMBER})[ -]?({_UNIT})", time)
    return sum(
        (_NUMBERS.get(number) or float(number)) * _UNITS[unit[0]] for number, unit in amounts
    )
