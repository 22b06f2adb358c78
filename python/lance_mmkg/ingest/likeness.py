"""Whether a person would call two frames the same picture."""

from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image

_THUMBNAIL_SIZE = (32, 32)
# The most that a cell of a thumbnail may change, out of 255. In every comparison the worst place
# is judged and not the mean, so that a small change in a still scene is never averaged away.
_SAME_COLOUR = 24
# A pixel may change by this much, by a multiple of the picture's noise, and by a share of the
# contrast around it, since compression flickers along edges. A changed letter takes nearly all.
_SAME_SHADE, _NOISE_MULTIPLE, _CONTRAST_SHARE = 9, 6, 0.4
# From RGB to brightness and two differences of colour. These count half, since codecs keep them
# coarsely, but they do count: red print on blue may be as bright as its ground.
_SHADES = np.array([[0.3, 0.59, 0.11, 0], [0.25, -0.25, 0, 128], [0, -0.25, 0.25, 128]])
_AROUND = np.ones((5, 5), np.uint8)
_SMALLEST_FLOW_SIDE = 32


def thumbnail(image: Image.Image) -> np.ndarray:
    """A picture's mean colours on a coarse grid, in which sensor and codec noise cancel out."""
    return np.asarray(image.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX), np.int16)


def is_alike_in_colour(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails are. This is quick, and tells most frames apart."""
    return bool(np.abs(first - second).max() <= _SAME_COLOUR)


def shades(jpeg: bytes) -> np.ndarray:
    """A frame at its full size, brightness first, with the finest grain smoothed away."""
    return cv2.blur(cv2.transform(simplejpeg.decode_jpeg(jpeg), _SHADES), (2, 2))


def is_alike_in_detail(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two frames' `shades` differ only by noise and slight movement, and in no letter."""
    if first.shape != second.shape:
        return False
    change = cv2.absdiff(first, second)
    least = _SAME_SHADE + _NOISE_MULTIPLE * float(np.median(change[::8, ::8, 0]))
    if change.max() <= least:
        return True
    contrast = cv2.max(*(cv2.morphologyEx(s, cv2.MORPH_GRADIENT, _AROUND) for s in (first, second)))
    allowed = cv2.convertScaleAbs(contrast, alpha=_CONTRAST_SHARE, beta=least)
    changed = change > allowed
    if changed.any() and min(first.shape[:2]) >= _SMALLEST_FLOW_SIDE:
        changed &= cv2.absdiff(_aligned(first, second), second) > allowed
    return not changed.any()


def _aligned(moved: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Undo the sway of a camera or a person, too coarsely to bend one letter into another."""
    tracker: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow = tracker.calc(cv2.extractChannel(onto, 0), cv2.extractChannel(moved, 0), None)
    flow[..., 0] += np.arange(onto.shape[1])
    flow[..., 1] += np.arange(onto.shape[0])[:, None]
    return cv2.remap(moved, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
