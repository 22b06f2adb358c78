"""Reading the text in a picture with PP-OCR, which comes in RapidOCR's package."""

from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lance_mmkg.models.loading import loading, once
from lance_mmkg.models.runtime import open_session

OCR_MODEL = "PP-OCRv6-small"

_LEAST_CONFIDENCE = 0.8
# Marks and edges in ordinary footage pass for single letters.
_LEAST_CONFIDENCE_OF_A_LETTER = 0.98
_STRIDE = 32


class Line(NamedTuple):
    """A line of text, and its edges in pixels."""

    text: str
    confidence: float
    left: int
    top: int
    right: int
    bottom: int


def read_lines(pixels: np.ndarray, scale: float) -> list[Line]:
    """The lines of an RGB picture. They are looked for at `scale`, and read at its own size."""
    find, read = _load()
    import cv2
    from rapidocr.ch_ppocr_rec import TextRecInput
    from rapidocr.utils.process_img import get_rotate_crop_image

    picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    size = np.array(picture.shape[1::-1])
    scaled = np.maximum(np.rint(size * scale / _STRIDE), 1).astype(int) * _STRIDE
    found = find(cv2.resize(picture, scaled.tolist(), interpolation=cv2.INTER_AREA)).boxes
    if found is None:
        return []
    outlines = (found * size / scaled).astype(np.float32)
    texts = read(TextRecInput([get_rotate_crop_image(picture, each.copy()) for each in outlines]))
    return [
        Line(text.strip(), float(score), *map(int, (*corners.min(axis=0), *corners.max(axis=0))))
        for corners, text, score in zip(outlines, texts.txts, texts.scores, strict=True)
        if (letters := sum(map(str.isalnum, text)))
        and score >= (_LEAST_CONFIDENCE if letters > 1 else _LEAST_CONFIDENCE_OF_A_LETTER)
    ]


@once
def _load() -> tuple[Any, Any]:
    with loading(OCR_MODEL):
        from omegaconf import DictConfig
        from rapidocr import RapidOCR
        from rapidocr.ch_ppocr_det import TextDetector
        from rapidocr.ch_ppocr_rec import TextRecognizer

        def settings(defaults: DictConfig, name: str, **changed: Any) -> Any:
            # Given a session, the library fetches nothing, and starts no threads of its own.
            path = Path(str(files("rapidocr")), "models", f"PP-OCRv6_{name}_small.onnx")
            own = {"session": open_session(path, prefers_gpu=True), **changed}
            return DictConfig(dict(defaults.items()) | own, flags={"allow_objects": True})

        defaults = RapidOCR(params={"Global.log_level": "error"}).cfg
        # The finder resizes nothing, and no line is padded to the length of another.
        finding = settings(defaults.Det, "det", limit_type="min", limit_side_len=_STRIDE)
        reading = settings(defaults.Rec, "rec", rec_batch_num=1, font_path=None)
        return TextDetector(finding), TextRecognizer(reading)
