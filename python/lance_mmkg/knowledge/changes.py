"""Where two frames differ by more than noise, so that a model need look only there."""

import cv2
import numpy as np

CELL = 16
"""The side, in a frame's pixels, of the squares in which a change is noted."""

# Out of 255. Codecs flicker by less, and a changed letter or a moving edge takes more.
_LEAST_CHANGE = 28


def outline(pixels: np.ndarray) -> np.ndarray:
    """What is compared of a picture: half its size, which averages the finest grain away."""
    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, -height % CELL, 0, -width % CELL, cv2.BORDER_REPLICATE)
    return cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def changed_cells(before: np.ndarray | None, after: np.ndarray) -> np.ndarray:
    """Whether each cell differs between two outlines. All do if their sizes differ."""
    side = CELL // 2
    rows, columns = (length // side for length in after.shape[:2])
    if before is None or before.shape != after.shape:
        return np.ones((rows, columns), bool)
    change = cv2.absdiff(before, after).reshape(rows, side, -1).max(axis=1)
    return change.reshape(rows, columns, -1).max(axis=2) >= _LEAST_CHANGE
