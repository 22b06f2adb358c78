"""Finding a change of slide, which alters too little of the picture to stand out as a jump.

It is known by the stillness around it: a part of the picture that was at rest changes, and is at
rest again. A speaker in a corner, a pointer and a ticking clock are not at rest.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from lance_mmkg.ingest.glances import GLANCE_SIZE, Glances

_NOTICEABLE = 16


@dataclass(frozen=True)
class _Change:
    """One way for a slide to follow another. The smaller the change, the more it must prove."""

    least_cells: int
    """Of a glance. A pointer covers about 12."""
    contrast: int = _NOTICEABLE
    """How much each must change. A keyframe or a slow drift can pass the least."""
    transition: float = 0
    """The most seconds that it takes."""
    rest: float = 1.1
    """The seconds of rest before it. Over one, so that a clock's seconds do not count."""
    most_moving: float = 0.35
    """The share of the picture that need not be at rest."""
    erases: bool = True
    """Whether to count only where something was drawn, so that a line added is no new slide."""
    redraws: bool = False
    """Whether to count only where something is drawn now."""
    on_plain_ground: bool = False
    least_width: float = 0
    """Of what changes, in its heights. Words are wider than a clock's digits."""


_PAGE = _Change(500, rest=0.5, erases=False)
_HEADING = _Change(60, rest=0.5, most_moving=0.001, least_width=3)
_WORD = _Change(30)
_DIGIT = _Change(3, contrast=24, most_moving=0.001, redraws=True)
_FADE = _Change(60, contrast=32, transition=1.0, on_plain_ground=True)

SECONDS_REMEMBERED = _FADE.transition + _FADE.rest + 1
_REST_AFTER = 0.5
_LEAST_GROUND = 0.4
# Subtitles and tickers change in the bottom fifth.
_ROWS = GLANCE_SIZE[1] * 4 // 5
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SURROUNDINGS = np.ones((15, 15), np.uint8)


def is_new_slide(glances: Glances, since_cut: float) -> bool:
    """Whether the present picture is the first of a slide."""
    return any(
        since_cut > change.transition and _is_seen(change, glances)
        for change in (_PAGE, _HEADING, _WORD, _DIGIT, _FADE)
    )


def _is_seen(change: _Change, glances: Glances) -> bool:
    if not glances.has(change.transition + change.rest, _REST_AFTER / 10):
        return False
    before, after = glances.before(change.transition, change.rest), glances.after(_REST_AFTER)
    old, new = before[0], after[0]
    changed = _differences(old, new, change.contrast)
    changed[_ROWS:] = 0
    moving = np.zeros_like(changed)
    # The farthest come first, since in ordinary footage they settle it at once.
    for shown, others in (old, before[-1:]), (new, after[-1:]), (old, before), (new, after):
        if cv2.countNonZero(changed) < change.least_cells:
            return False
        for other in others:
            moving |= _differences(shown, other)
        if cv2.countNonZero(moving) > change.most_moving * moving.size:
            return False
        changed &= cv2.dilate(moving, _SURROUNDINGS) == 0
    if _keeps_changing(changed, moving):
        return False
    if change.erases:
        changed &= _drawn(old)
    if change.redraws:
        changed &= _drawn(new)
    if change.on_plain_ground:
        changed &= _near_ground(old) & _near_ground(new)
    _, _, width, height = cv2.boundingRect(changed)
    return cv2.countNonZero(changed) >= change.least_cells and width >= change.least_width * height


def _keeps_changing(changed: np.ndarray, moving: np.ndarray) -> bool:
    """Whether these are parts of one thing, such as a counter, whose other parts move."""
    left, top, width, height = cv2.boundingRect(changed)
    around = moving[top : top + height, left : left + width]
    return around.size < moving.size / 8 and around.sum() > changed.sum() / 2


def _differences(first: np.ndarray, second: np.ndarray, least: int = _NOTICEABLE) -> np.ndarray:
    return (cv2.absdiff(first, second) > least).view(np.uint8)


def _drawn(grey: np.ndarray) -> np.ndarray:
    return _differences(cv2.dilate(grey, _NEIGHBOURS), cv2.erode(grey, _NEIGHBOURS))


def _near_ground(grey: np.ndarray) -> np.ndarray:
    """The cells near a shade that fills much of the picture, if there is one."""
    shade = np.bincount(grey.ravel()).argmax()
    ground = (np.abs(grey - shade) <= 3).view(np.uint8)
    return cv2.dilate(ground, _NEIGHBOURS, iterations=3) * (ground.mean() >= _LEAST_GROUND)
