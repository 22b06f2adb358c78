"""Filling a model's context with evidence, and no further."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lance_mmkg.agent.evidence import Evidence, Picture
from lance_mmkg.models.chat import BYTES_PER_TOKEN, TOKENS_PER_IMAGE, tokens_in

Shorten = Callable[[str, int], str]
"""Makes a text fit in a number of tokens."""

# With the line that says where it is from.
TOKENS_PER_PICTURE = TOKENS_PER_IMAGE + 14
_TOKENS_PER_NUMBER = 3
_LEAST_SHARE = 100
_LEAST_PICTURES = 2


def clipped(text: str, tokens: int) -> str:
    """The start of a text, marked as such if the rest has no room."""
    if tokens_in(text) <= tokens:
        return text
    return text.encode()[: max(tokens - 1, 0) * BYTES_PER_TOKEN].decode(errors="ignore") + "..."


def fitted(
    evidence: Sequence[Evidence], tokens: int, most_pictures: int, shorten: Shorten = clipped
) -> list[Evidence]:
    """As much of the evidence as fits, in its order, each with the pictures that are to be shown.

    The main text comes first, then the pictures, which share their room with the background.
    """
    wanted = min(len({p.id for item in evidence for p in item.pictures}), most_pictures)

    def beside(pictures: int) -> int:
        return max(tokens - pictures * TOKENS_PER_PICTURE, tokens // 2)

    main = [item for item in evidence if not item.is_background]
    first = len({p.id for item in main for p in item.pictures if p.rank < 1})
    kept = _shared(main, beside(min(max(first, _LEAST_PICTURES), wanted)), shorten)
    left = tokens - _cost(kept)
    spare = min(beside(wanted) - _cost(kept), left - min(first, wanted) * TOKENS_PER_PICTURE)
    kept += _shared([item for item in evidence if item.is_background], spare, clipped)

    count = min((tokens - _cost(kept)) // TOKENS_PER_PICTURE, most_pictures)
    chosen: dict[str, tuple[int, Picture]] = {}
    offered = [(place, picture) for place, item in enumerate(kept) for picture in item.pictures]
    for place, picture in sorted(offered, key=lambda pair: pair[1].rank):
        if len(chosen) < count:
            chosen.setdefault(picture.id, (place, picture))
    shown = [
        replace(item, pictures=[picture for owner, picture in chosen.values() if owner == place])
        for place, item in enumerate(kept)
    ]
    return [item for item in shown if item.text or item.pictures or not item.is_background]


def _shared(evidence: Sequence[Evidence], tokens: int, shorten: Shorten) -> list[Evidence]:
    """The first that have room for a few sentences each. The longest texts give way alike."""
    kept: list[Evidence] = []
    least = 0
    for item in evidence:
        least += min(_cost([item]), _LEAST_SHARE)
        if least > tokens and (kept or item.is_background):
            break
        kept.append(item)
    left = tokens
    for done, place in enumerate(sorted(range(len(kept)), key=lambda n: _cost([kept[n]]))):
        item, share = kept[place], left // (len(kept) - done)
        if item.text and _cost([item]) > share:
            room = max(share - _cost([replace(item, text="")]) - 1, 0)
            kept[place] = replace(item, text=clipped(shorten(item.text, room), room))
        left -= _cost([kept[place]])
    return kept


def _cost(evidence: Sequence[Evidence]) -> int:
    return sum(tokens_in(item.describe()) + _TOKENS_PER_NUMBER for item in evidence)
