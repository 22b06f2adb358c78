"""The text in a series of frames. Only what has not been on screen before is read."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lance_mmkg.knowledge.changes import CELL, changed_cells, outline
from lance_mmkg.models.ocr import Line, read_lines
from lance_mmkg.models.picture import Picture, as_picture

_LONGEST_SIDE = 2560
# Lines are looked for in a picture of about this many pixels. A smaller one is enlarged a little.
_SEARCHED_PIXELS = 1280 * 720
_MOST_ENLARGED = 1.5
_REMEMBERED_SCREENS = 32
# In cells. It joins the words of a line, and gives the finder some ground around them.
_MARGIN = np.ones((3, 7), np.uint8)

_Area = tuple[slice, slice]


class Screen(NamedTuple):
    """A frame's lines of text, in reading order."""

    lines: list[Line]
    width: int
    height: int
    outline: np.ndarray
    """Each part of the picture as it was when that part was read."""

    def box(self, line: Line) -> tuple[float, float, float, float]:
        """A line's x, y, width and height, as fractions of the frame."""
        x, y = line.left / self.width, line.top / self.height
        return x, y, line.right / self.width - x, line.bottom / self.height - y


def screens_in(frames: Iterable[Picture]) -> Iterator[Screen]:
    """Each frame's screen, read where it differs from the most alike of the recent ones."""
    recent: deque[Screen] = deque(maxlen=_REMEMBERED_SCREENS)
    for frame in frames:
        picture = as_picture(frame, _LONGEST_SIDE)
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        pixels = np.asarray(picture)
        shown = outline(pixels)
        at, changed = _most_alike(recent, shown)
        known = Screen([], *picture.size, shown) if at is None else recent[at]
        screen = _read(pixels, shown, known, changed)
        # A screen is kept for its return only if it has text that the new one lacks.
        if at is not None and _texts(known) <= _texts(screen):
            del recent[at]
        recent.appendleft(screen)
        yield screen


def _most_alike(recent: deque[Screen], shown: np.ndarray) -> tuple[int | None, np.ndarray]:
    """The place of a screen of this size, if there is one, and the cells that differ from it."""
    best, least = None, changed_cells(None, shown)
    for at, screen in enumerate(recent):
        if screen.outline.shape == shown.shape and least.any():
            changed = changed_cells(screen.outline, shown)
            if best is None or changed.sum() < least.sum():
                best, least = at, changed
    return best, least


def _read(pixels: np.ndarray, shown: np.ndarray, known: Screen, changed: np.ndarray) -> Screen:
    height, width = pixels.shape[:2]
    scale = min((_SEARCHED_PIXELS / (height * width)) ** 0.5, _MOST_ENLARGED)
    areas, lines = _areas(changed, known.lines)
    seen = known.outline.copy()
    for area in areas:
        rows, columns = _scaled(area, CELL)
        x, y = columns.start, rows.start
        lines += [
            Line(text, confidence, left + x, top + y, right + x, bottom + y)
            for text, confidence, left, top, right, bottom in read_lines(
                pixels[rows, columns], scale
            )
        ]
        seen[_scaled(area, CELL // 2)] = shown[_scaled(area, CELL // 2)]
    return Screen(sorted(lines, key=lambda line: (line.top, line.left)), width, height, seen)


def _areas(changed: np.ndarray, lines: list[Line]) -> tuple[list[_Area], list[Line]]:
    """Rectangles of cells that hold all the change and cut no line, and the lines outside them."""
    marked = cv2.dilate(changed.astype(np.uint8), _MARGIN)
    while True:
        corners = cv2.connectedComponentsWithStats(marked)[2][1:, :4].tolist()
        areas = [np.s_[y : y + height, x : x + width] for x, y, width, height in corners]
        outside = [line for line in lines if not marked[_cells(line)].any()]
        count = marked.sum()
        for area in (*areas, *map(_cells, {*lines} - {*outside})):
            marked[area] = 1
        if marked.sum() == count:
            return areas, outside


def _cells(line: Line) -> _Area:
    return np.s_[
        line.top // CELL : line.bottom // CELL + 1, line.left // CELL : line.right // CELL + 1
    ]


def _scaled(area: _Area, by: int) -> _Area:
    rows, columns = (slice(side.start * by, side.stop * by) for side in area)
    return rows, columns


def _texts(screen: Screen) -> set[str]:
    return {line.text for line in screen.lines}
