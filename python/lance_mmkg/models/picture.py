"""The model that puts pictures and texts in one vector space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from lance_mmkg.errors import MediaError, needs_extra
from lance_mmkg.models import siglip
from lance_mmkg.models.loading import loading, once, prefers_int8, runs_batches_in_int8
from lance_mmkg.models.siglip_checkpoints import CHECKPOINTS, SIGLIP_2, Siglip
from lance_mmkg.models.vectors import unit_vectors

if TYPE_CHECKING:
    from PIL.Image import Image

    from lance_mmkg.models.clip import Clip

DEFAULT_PICTURE_MODEL = SIGLIP_2.architecture

Picture: TypeAlias = "bytes | memoryview | Image | np.ndarray"

# A large photo is decoded smaller, but still well above the size that any of these models takes.
_LEAST_SIDE = 672


@dataclass(frozen=True)
class PictureModel:
    """An open_clip model. Get one from `picture_model`; its weights load on first use."""

    name: str
    """The full name, which a graph records."""
    dim: int

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 unit vector for each text.

        Raises `UnreadableQueryError` if the model knows only English and cannot read one.
        """

        def encode(batch: Sequence[str]) -> np.ndarray:
            # Even beside a GPU: this answers before PyTorch would have been imported.
            if int8 := self._in_int8():
                return siglip.encode_texts(int8, batch)
            return _clip(self.name).encode_texts(batch)

        return unit_vectors(texts, encode, self.dim)

    def embed_images(self, images: Sequence[Picture]) -> np.ndarray:
        """One float32 unit vector for each file's bytes, PIL image or RGB array.

        A video's bytes stand for its middle frame.
        """

        def encode(batch: Sequence[Picture]) -> np.ndarray:
            pictures = [as_picture(image, _LEAST_SIDE) for image in batch]
            if (int8 := self._in_int8()) and runs_batches_in_int8():
                return siglip.encode_pictures(int8, pictures)
            return _clip(self.name).encode_pictures(pictures)

        return unit_vectors(images, encode, self.dim)

    def _in_int8(self) -> Siglip | None:
        return CHECKPOINTS.get(self.name) if prefers_int8() else None


_KNOWN = {
    name: PictureModel(model.name, siglip.DIM)
    for model in CHECKPOINTS.values()
    for name in (model.name, model.architecture)
}


def picture_model(name: str = DEFAULT_PICTURE_MODEL) -> PictureModel:
    """The open_clip model `ARCHITECTURE[/WEIGHTS]`, `hf-hub:REPOSITORY` or `local-dir:FOLDER`."""
    return _KNOWN.get(name) or _describe(name)


@once
def _describe(name: str) -> PictureModel:
    with loading(name):
        from lance_mmkg.models import clip

        full_name = clip.full_name(name)
        return PictureModel(full_name, clip.dimension(full_name))


@once
def _clip(name: str) -> Clip:
    with loading(name):
        from lance_mmkg.models.clip import Clip

        return Clip(name)


def as_picture(image: Picture, least_side: int | None = None) -> Image:
    """An upright sRGB picture from any of the forms that the models take."""
    with needs_extra("ingest"):
        import PIL.Image

        from lance_mmkg.media.colour import as_srgb
        from lance_mmkg.media.payloads import payload_pictures
        from lance_mmkg.media.samples import from_samples

    if isinstance(image, np.ndarray):
        return as_srgb(from_samples(image))
    if isinstance(image, PIL.Image.Image):
        return as_srgb(image)
    pictures = payload_pictures(image, least_side=least_side)
    if not pictures:
        raise MediaError("expected a picture or a video, but these bytes hold only sound")
    return pictures[0]
