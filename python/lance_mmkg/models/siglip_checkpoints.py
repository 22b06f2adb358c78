"""The SigLIP checkpoints that run in int8. They differ only in their weights and tokenizers."""

from typing import NamedTuple


class Siglip(NamedTuple):
    architecture: str
    multilingual: bool
    registers: tuple[int, ...]
    """The places of the padding that each move a short text's vector least when held fixed.

    Together they move it about as much as int8 does.
    """

    @property
    def name(self) -> str:
        return f"{self.architecture}/webli"

    @property
    def repository(self) -> str:
        return f"timm/{self.architecture}"


SIGLIP_2 = Siglip("ViT-B-16-SigLIP2", True, (15, 20, 22, 31, 32, 37, 38, 44, 52, 56, 59, 62))
SIGLIP = Siglip("ViT-B-16-SigLIP", False, (16, 17, 18, 22, 23, 39, 48, 49, 52, 55, 58, 61))
"""The model of graphs that release 0.1.0 made."""

CHECKPOINTS = {checkpoint.name: checkpoint for checkpoint in (SIGLIP_2, SIGLIP)}
