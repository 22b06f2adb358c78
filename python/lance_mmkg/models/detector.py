"""Finding people and objects in a picture."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lance_mmkg.models.hub import hub_file, model_source
from lance_mmkg.models.loading import (
    converted,
    loading,
    once,
    quiet_transformers,
    runs_batches_in_int8,
    torch_device,
)
from lance_mmkg.models.runtime import open_session

if TYPE_CHECKING:
    from PIL.Image import Image

DETECTOR_MODEL = "facebook/detr-resnet-50"

SHORT_SIDE, _LONG_SIDE = 480, 800
_LEAST_CONFIDENCE = 0.9
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
_CELL_SIDE = 32
_FREQUENCIES = 64

_Network = Callable[[np.ndarray], Sequence[np.ndarray]]
"""From pixels to each guess's logits and box."""


class Detected(NamedTuple):
    """One of COCO's classes, "person" among them, and where it is."""

    name: str
    confidence: float
    box: tuple[float, float, float, float]
    """x, y, width and height, as fractions of the picture."""


def detect_objects(picture: Image) -> list[Detected]:
    """What a `fitted` RGB picture shows, the surest first."""
    network = _in_int8() if runs_batches_in_int8() else _in_torch()
    (logits,), (boxes,) = network(as_pixels(picture))
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    # Each row is one guess at an object; its last column is "nothing here".
    chances = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
    found = []
    for guess, label in np.argwhere(chances >= _LEAST_CONFIDENCE):
        x, y, width, height = boxes[guess].tolist()
        box = x - width / 2, y - height / 2, width, height
        found.append(Detected(_names()[str(label)], float(chances[guess, label]), box))
    return sorted(found, key=lambda each: -each.confidence)


def fitted(picture: Image) -> Image:
    """A picture at the size that the network takes."""
    from PIL.Image import Resampling

    scale = min(SHORT_SIDE / min(picture.size), _LONG_SIDE / max(picture.size))
    width, height = (max(round(side * scale), 1) for side in picture.size)
    return picture.resize((width, height), Resampling.BILINEAR)


def as_pixels(picture: Image) -> np.ndarray:
    """The network's input for a picture that is `fitted`."""
    pixels = np.asarray(picture, np.float32)
    return np.ascontiguousarray(((pixels - _MEAN) / _DEVIATION).transpose(2, 0, 1))[None]


@once
def _names() -> dict[str, str]:
    with loading(DETECTOR_MODEL):
        return json.loads(hub_file(DETECTOR_MODEL, "config.json").read_bytes())["id2label"]


@once
def _in_int8() -> _Network:
    with loading(DETECTOR_MODEL):
        from lance_mmkg.models.detector_export import export_detector

        folder = converted(DETECTOR_MODEL, "int8-2", partial(export_detector, DETECTOR_MODEL))
        session = open_session(folder / "model.onnx")
    return lambda pixels: session.run(
        None, {"pixels": pixels, "positions": _positions(*pixels.shape[2:])}
    )


@lru_cache(4)
def _positions(height: int, width: int) -> np.ndarray:
    """DETR's waves for the row and the column of each cell of a picture."""

    def waves(side: int) -> np.ndarray:
        cells = -(-side // _CELL_SIDE)
        periods = 10_000 ** (np.arange(_FREQUENCIES) / _FREQUENCIES)
        angles = np.arange(1, cells + 1)[:, None] / cells * 2 * np.pi / periods
        return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(cells, -1)

    grid = np.concatenate(np.broadcast_arrays(waves(height)[:, None], waves(width)), axis=2)
    return grid.reshape(1, -1, grid.shape[2]).astype(np.float32)


@once
def _in_torch() -> _Network:
    with loading(DETECTOR_MODEL), quiet_transformers():
        import torch
        from transformers import AutoModelForObjectDetection

        model = AutoModelForObjectDetection.from_pretrained(model_source(DETECTOR_MODEL))
        model = model.requires_grad_(False).to(torch_device())

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        guesses = model(pixel_values=torch.from_numpy(pixels).to(model.device))
        return [guesses.logits.cpu().numpy(), guesses.pred_boxes.cpu().numpy()]

    return run
