"""The SigLIP checkpoints that run in int8. They differ only in their weights and tokenizers."""

from typing import NamedTuple


class Siglip(NamedTuple):
    architecture: str
    multilingual: bool

    @property
    def name(self) -> str:
        return f"{self.architecture}/webli"

    @property
    def repository(self) -> str:
        return f"timm/{self.architecture}"


SIGLIP_2 = Siglip("ViT-B-16-SigLIP2", True)
SIGLIP = Siglip("ViT-B-16-SigLIP", False)
"""The model of graphs that release 0.1.0 made."""

CHECKPOINTS = {checkpoint.name: checkpoint for checkpoint in (SIGLIP_2, SIGLIP)}
