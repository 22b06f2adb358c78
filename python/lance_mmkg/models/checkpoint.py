"""Reading a checkpoint's layers without torch."""

from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from lance_mmkg.models.hub import hub_file


class Affine(NamedTuple):
    """The parameters of a linear layer (a row for each output) or of a layer norm."""

    weight: np.ndarray
    bias: np.ndarray


class Checkpoint:
    """The tensors of a repository's safetensors file whose names start with `prefix`."""

    def __init__(self, repository: str, file: str, prefix: str = "") -> None:
        self._file = safe_open(hub_file(repository, file), "numpy")
        self._prefix = prefix

    def array(self, name: str) -> np.ndarray:
        return self._file.get_tensor(self._prefix + name)

    def layer(self, prefix: str) -> Affine:
        return Affine(self.array(f"{prefix}weight"), self.array(f"{prefix}bias"))
