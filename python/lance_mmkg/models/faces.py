"""Finding faces, by YuNet, and the vectors that tell whose they are, by SFace."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lance_mmkg.models.loading import converted, loading, once
from lance_mmkg.models.picture import Picture, as_picture
from lance_mmkg.models.published import Published
from lance_mmkg.models.runtime import open_session

FACE_MODEL = "opencv/face_recognition_sface"

_YUNET = Published(
    "https://huggingface.co/opencv/face_detection_yunet/resolve/main/"
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
)
_SFACE = Published(
    f"https://huggingface.co/{FACE_MODEL}/resolve/main/face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)

_LEAST_CONFIDENCE = 0.8
_MOST_OVERLAP = 0.3
# YuNet knows faces of 10 to 300 pixels, so close-ups are looked for in a smaller copy.
_SEARCHED_SIDES = (960, 320)
_STRIDES = (8, 16, 32)
_LEAST_PIXELS = 20
_CLEAR_PIXELS = 32
# How far the nose may be from between the eyes, in the distance between those.
_CLEAR_TURN = 0.6

_CROP_SIDE = 112
# Where SFace expects the eyes, the nose and the corners of the mouth, as x + iy.
_LANDMARKS = np.array([38.3 + 51.7j, 73.5 + 51.5j, 56.0 + 71.7j, 41.5 + 92.4j, 70.7 + 92.2j])


class Face(NamedTuple):
    box: tuple[float, float, float, float]
    """Its left, top, width and height, from 0 to 1."""
    confidence: float
    vector: np.ndarray | None
    """Of length 1. None if the face is too small to tell whose it is."""
    is_clear: bool
    """Whether it is large enough, and turned little enough, to learn a person from."""


class _Guess(NamedTuple):
    box: np.ndarray
    """In pixels."""
    confidence: float
    landmarks: np.ndarray


def find_faces(image: Picture) -> list[Face]:
    """The faces in a picture, the largest first."""
    picture = as_picture(image).convert("RGB")
    import cv2

    sides = {min(side, max(picture.size)) for side in _SEARCHED_SIDES}
    guesses = [guess for side in sorted(sides) for guess in _guesses(picture, side)]
    boxes, confidences = [g.box.tolist() for g in guesses], [g.confidence for g in guesses]
    faces = []
    for index in cv2.dnn.NMSBoxes(boxes, confidences, 0, _MOST_OVERLAP):
        box, confidence, landmarks = guesses[index]
        first, last = np.clip(np.array([box[:2], box[:2] + box[2:]]) / picture.size, 0, 1)
        right_eye, left_eye, nose = landmarks[:3]
        turn = abs(((nose - right_eye) / (left_eye - right_eye)).real - 0.5)
        faces.append(
            Face(
                (*first.tolist(), *(last - first).tolist()),
                confidence,
                _vector(picture, landmarks) if box[2] >= _LEAST_PIXELS else None,
                bool(box[2] >= _CLEAR_PIXELS and turn <= _CLEAR_TURN),
            )
        )
    return sorted(faces, key=lambda face: -face.box[2] * face.box[3])


def _guesses(picture: Any, side: int) -> Iterator[_Guess]:
    """What YuNet finds in a copy with this longer side. A face is found several times."""
    scale = side / max(picture.size)
    size = [max(round(length * scale), 1) for length in picture.size]
    pixels = np.asarray(picture.resize(size, reducing_gap=1), np.float32)[..., ::-1]
    pixels = np.pad(pixels, [*((0, -length % max(_STRIDES)) for length in size[::-1]), (0, 0)])
    outputs = [each[0] for each in _run(_YUNET, pixels)]
    for level, stride in enumerate(_STRIDES):
        is_face, is_object, boxes, points = outputs[level :: len(_STRIDES)]
        confidences = np.sqrt(is_face * is_object)[:, 0]
        for cell in np.flatnonzero(confidences >= _LEAST_CONFIDENCE):
            origin, unit = np.array(divmod(cell, pixels.shape[1] // stride))[::-1], stride / scale
            centre, extent = (origin + boxes[cell, :2]) * unit, np.exp(boxes[cell, 2:]) * unit
            landmarks = (origin + points[cell].reshape(-1, 2)) @ np.array([1, 1j]) * unit
            yield _Guess(np.r_[centre - extent / 2, extent], float(confidences[cell]), landmarks)


def _vector(picture: Any, landmarks: np.ndarray) -> np.ndarray:
    from PIL.Image import Resampling, Transform

    # The turn and scale, and the shift, that best take the crop's landmarks to the picture's.
    expected = _LANDMARKS - _LANDMARKS.mean()
    turn = np.vdot(expected, landmarks) / np.vdot(expected, expected)
    shift = landmarks.mean() - turn * _LANDMARKS.mean()
    # A large face is cut out larger and then averaged down, since sampling it would alias.
    step = turn / (times := max(round(abs(turn)), 1))
    affine = step.real, -step.imag, shift.real, step.imag, step.real, shift.imag
    size = (_CROP_SIDE * times,) * 2
    crop = picture.transform(size, Transform.AFFINE, affine, Resampling.BILINEAR).reduce(times)
    vector = _run(_SFACE, np.asarray(crop, np.float32))[0][0]
    return vector / np.linalg.norm(vector)


def _run(model: Published, pixels: np.ndarray) -> list[np.ndarray]:
    session = _load(model)
    return session.run(None, {session.get_inputs()[0].name: pixels.transpose(2, 0, 1)[None]})


@once
def _load(model: Published) -> Any:
    def convert(folder: Path) -> None:
        from lance_mmkg.models.dequantising import dequantise

        dequantise(checkpoint, folder / model.name)

    with loading(model.name):
        checkpoint = model.path()
        return open_session(
            converted(model.name, "float32", convert) / model.name, prefers_gpu=True
        )
