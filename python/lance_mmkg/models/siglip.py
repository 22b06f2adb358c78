"""The default picture model's towers in int8 on ONNX Runtime. Each loads without the other.

Items run one at a time: int8's scales come from the whole input, so in a batch a vector would
depend on its neighbours.
"""

from __future__ import annotations

import html
import string
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lance_mmkg.models.loading import converted, loading, once
from lance_mmkg.models.runtime import open_session

if TYPE_CHECKING:
    from PIL.Image import Image

NAME = "ViT-B-16-SigLIP/webli"
DIM = 768

# Raise this when a change to the export should replace what users have converted.
_RECIPE = "int8-v1"
_CONTEXT = 64
_SIDE = 224
_PATCH = 16
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation) | {"_": " "})


def encode_texts(texts: Sequence[str]) -> np.ndarray:
    session, tokenizer, table = _text_tower()
    tokens = (table[tokenizer.encode(_canonical(text)).ids] for text in texts)
    return np.stack([_run(session, embedded) for embedded in tokens])


def encode_pictures(pictures: Sequence[Image]) -> np.ndarray:
    session = _picture_tower()
    return np.stack([_run(session, _patches(picture)) for picture in pictures])


def _run(session: Any, tokens: np.ndarray) -> np.ndarray:
    return session.run(None, {"tokens": tokens[None].astype(np.float32)})[0].reshape(DIM)


def _canonical(text: str) -> str:
    """The text as the model was trained to see it: lower case, with no punctuation."""
    import ftfy

    text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.translate(_NO_PUNCTUATION).lower().split())


def _patches(picture: Image) -> np.ndarray:
    from PIL.Image import Resampling

    pixels = np.asarray(picture.resize((_SIDE, _SIDE), Resampling.BICUBIC), np.float32)
    across = _SIDE // _PATCH
    patches = pixels.reshape(across, _PATCH, across, _PATCH, 3).transpose(0, 2, 4, 1, 3)
    return patches.reshape(across * across, -1) / 127.5 - 1


@once
def _text_tower() -> tuple[Any, Any, np.ndarray]:
    def export(folder: Path) -> None:
        from lance_mmkg.models.siglip_export import export_text

        export_text(folder)

    with loading(NAME):
        from tokenizers import Tokenizer

        folder = converted(NAME, f"text-{_RECIPE}", export)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.enable_truncation(_CONTEXT)
        tokenizer.enable_padding(length=_CONTEXT, pad_id=tokenizer.token_to_id("</s>"))
        table = np.load(folder / "tokens.npy", mmap_mode="r")
        return open_session(folder / "model.onnx", spin=True), tokenizer, table


@once
def _picture_tower() -> Any:
    def export(folder: Path) -> None:
        from lance_mmkg.models.siglip_export import export_picture

        export_picture(folder)

    with loading(NAME):
        return open_session(converted(NAME, f"picture-{_RECIPE}", export) / "model.onnx")
