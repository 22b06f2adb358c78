"""SigLIP's towers in int8. Each loads without the other.

Pictures run one at a time, on ONNX Runtime: its scales come from the whole input, so in a batch a
vector would depend on its neighbours.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lance_mmkg.models.loading import converted, loading, once
from lance_mmkg.models.runtime import model_threads, open_session
from lance_mmkg.models.siglip_checkpoints import Siglip
from lance_mmkg.models.siglip_text import TextTower

if TYPE_CHECKING:
    from PIL.Image import Image

DIM = 768

# Raise one when a change to the export should replace what users have converted.
_TEXT_RECIPE = "text-int8-v4"
_PICTURE_RECIPE = "picture-int8-v1"
_SIDE = 224
_PATCH = 16


def encode_texts(model: Siglip, texts: Sequence[str]) -> np.ndarray:
    return _text_tower(model).encode(texts)


def encode_pictures(model: Siglip, pictures: Sequence[Image]) -> np.ndarray:
    """A core for each picture wastes least, so only those left over share the cores."""
    cores, encode = model_threads(), partial(_encode_picture, model)
    apart = len(pictures) - len(pictures) % cores
    with ThreadPoolExecutor(cores) as pool:
        vectors = list(pool.map(partial(encode, threads=1), pictures[:apart]))
    return np.stack(vectors + [encode(picture, cores) for picture in pictures[apart:]])


def _encode_picture(model: Siglip, picture: Image, threads: int) -> np.ndarray:
    tower = _picture_tower(model, threads)
    return tower.run(None, {"tokens": _patches(picture)[None]})[0].reshape(DIM)


def _patches(picture: Image) -> np.ndarray:
    from PIL.Image import Resampling

    pixels = np.asarray(picture.resize((_SIDE, _SIDE), Resampling.BICUBIC), np.float32)
    across = _SIDE // _PATCH
    patches = pixels.reshape(across, _PATCH, across, _PATCH, 3).transpose(0, 2, 4, 1, 3)
    return patches.reshape(across * across, -1) / 127.5 - 1


@once
def _text_tower(model: Siglip) -> TextTower:
    def export(folder: Path) -> None:
        from lance_mmkg.models.siglip_export import export_text

        export_text(model, folder)

    with loading(model.name):
        return TextTower(model, converted(model.name, _TEXT_RECIPE, export))


@once
def _picture_tower(model: Siglip, threads: int) -> Any:
    def export(folder: Path) -> None:
        from lance_mmkg.models.siglip_export import export_picture

        export_picture(model, folder)

    with loading(model.name):
        folder = converted(model.name, _PICTURE_RECIPE, export)
        return open_session(folder / "model.onnx", threads=threads)
