"""The ground that transparent artwork is put on, since JPEG and H.264 have no transparency."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageFilter

_GROUNDS = (255, 0, 128)
_JUDGED_SIDE = 256
# Out of 255. Artwork that is nearer than this to its ground in brightness is hard to see.
_LEAST_CONTRAST = 56
_NEGLIGIBLE = 0.02


def choose_ground(pictures: Iterable[Image.Image]) -> int | None:
    """White, black or grey, from 0 to 255: the first on which all these RGBA pictures can be seen.

    If each hides something, it is the one that hides least. None if there is nothing to see.
    """
    hidden = [shares for picture in pictures if (shares := _hidden_shares(picture))]
    if not hidden:
        return None
    return _GROUNDS[np.argmin(np.maximum(np.max(hidden, axis=0), _NEGLIGIBLE))]


def flatten(picture: Image.Image) -> Image.Image:
    """An RGBA picture in RGB, on a ground against which it shows."""
    ground = choose_ground([picture])
    flat = Image.new("RGB", picture.size, "white" if ground is None else (ground,) * 3)
    flat.paste(picture, mask=picture)
    return flat


def _hidden_shares(picture: Image.Image) -> list[float]:
    """How much of the artwork's outline each ground would hide. Its inside shows on any."""
    small = picture.convert("LA").reduce(max(max(picture.size) // _JUDGED_SIDE, 1))
    brightness, opacity = small.split()
    if not opacity.getbbox():
        return []
    outline = np.asarray(opacity.filter(ImageFilter.MinFilter(3))) < 224
    weights = np.asarray(opacity, np.float32)[outline]
    shades = np.asarray(brightness, np.int16)[outline]
    total = weights.sum() or 1
    return [weights[np.abs(shades - ground) < _LEAST_CONTRAST].sum() / total for ground in _GROUNDS]
