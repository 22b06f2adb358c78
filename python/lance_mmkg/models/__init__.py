"""The models. Each loads on first use, once for the process, and may be shared by threads."""

from lance_mmkg.models.picture import DEFAULT_PICTURE_MODEL, PictureModel, picture_model
from lance_mmkg.models.sentence import SENTENCE_DIM, SENTENCE_MODEL, embed_sentences

__all__ = [
    "DEFAULT_PICTURE_MODEL",
    "SENTENCE_DIM",
    "SENTENCE_MODEL",
    "PictureModel",
    "embed_sentences",
    "picture_model",
]
