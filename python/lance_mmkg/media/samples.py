"""Deep and floating-point samples, brought to the 8 bits that JPEG and the models take."""

from typing import BinaryIO

import numpy as np
from PIL import Image

from lance_mmkg.errors import MediaError

# The values that programs use for white. A file seldom says which: a sensor's 12 bits are saved
# as 16, and floats may run to 1 or to 255.
_WHITES = [2**bits - 1 for bits in (1, 8, 10, 12, 16, 31, 32)]
# A picture that would fill less of the range than this would look blank.
_LEAST_SPREAD = 1 / 32


def from_samples(samples: np.ndarray) -> Image.Image:
    """An 8-bit picture from rows of grey or RGB samples of any type, with or without alpha.

    Measurements that would not show as they are, such as heights or temperatures, are stretched
    from black to white.
    """
    if samples.dtype in (np.uint8, np.bool_):
        return Image.fromarray(samples)
    samples = np.atleast_3d(samples)
    channels = 3 if samples.shape[2] >= 3 else 1
    colour, alpha = samples[..., :channels], samples[..., channels:]
    opaque = _white_above(np.nanmax(alpha, initial=0))
    scaled = np.dstack([_scaled(colour, *_black_and_white(colour)), _scaled(alpha, 0, opaque)])
    return Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled)


def decode_deep(file: BinaryIO) -> Image.Image:
    """A TIFF or PNG read at its full depth, which Pillow can do only for grey."""
    import cv2

    file.seek(0)
    samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise MediaError("its picture is damaged, or has samples of a type that cannot be read")
    if samples.ndim == 3:
        samples[..., :3] = samples[..., 2::-1]  # OpenCV puts blue first.
    return from_samples(samples)


def _black_and_white(samples: np.ndarray) -> tuple[float, float]:
    is_float = samples.dtype.kind == "f"
    values = samples[np.isfinite(samples)] if is_float else samples
    if not values.size:
        return 0, 1
    low, high = float(values.min()), float(values.max())
    if is_float and high > 1 and _LEAST_SPREAD < np.quantile(values, 0.99) < 1.1:
        high = 1  # Only highlights are brighter than white.
    white = _white_above(high)
    if low == high:
        return 0, 65535 if samples.dtype.itemsize == 2 and not is_float else white
    # Resampling leaves floats a little below black.
    shows = low > -0.1 * high and high - low >= _LEAST_SPREAD * white
    return (0, white) if shows else (low, high)


def _white_above(value: float) -> float:
    return next((white for white in _WHITES if value <= white), value)


def _scaled(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = samples.astype(np.result_type(samples, np.float32))
    scaled -= black
    scaled *= 255 / (white - black)
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)
