"""CAM++ (Wang and others, 2023), run from its checkpoint's tensors by their names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lance_mmkg.models.loading import torch_device

# The layers of each dense block, and their dilation.
_BLOCKS = ((12, 1), (24, 2), (16, 2))
_CONTEXT_FRAMES = 100


class CamPlusPlus:
    def __init__(self, checkpoint: Path) -> None:
        self._device = torch_device()
        self._weights: Mapping[str, Tensor] = torch.load(
            checkpoint, self._device, weights_only=True
        )

    def __call__(self, bands: np.ndarray, parts: Sequence[slice]) -> np.ndarray:
        """A unit vector for each part of a voice's log mel energies, which have a row a frame.

        The network runs once, so a part's vector is coloured by the sound around it.
        """
        # Threads wait for each other at each of its many small layers, and long on busy cores.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                x = torch.from_numpy(bands.T[None, None].copy()).to(self._device)
                return self._embed(x, parts).cpu().numpy()
        finally:
            torch.set_num_threads(threads)

    def _embed(self, x: Tensor, parts: Sequence[slice]) -> Tensor:
        x = self._front(x)
        x = self._convolve("xvector.tdnn.linear", x, stride=2, padding=2)
        x = self._activate("xvector.tdnn.nonlinear", x)
        for block, (layers, dilation) in enumerate(_BLOCKS, 1):
            for layer in range(1, layers + 1):
                grown = self._dense_layer(f"xvector.block{block}.tdnnd{layer}", x, dilation)
                x = torch.cat([x, grown], 1)
            x = self._activate(f"xvector.transit{block}.nonlinear", x)
            x = self._convolve(f"xvector.transit{block}.linear", x)
        x = self._activate("xvector.out_nonlinear", x)
        pooled = (x[0, :, part.start // 2 : part.stop // 2] for part in parts)
        x = torch.stack([torch.cat([each.mean(1), each.std(1)]) for each in pooled])
        x = self._convolve("xvector.dense.linear", x[..., None])
        x = self._normalise("xvector.dense.nonlinear.batchnorm", x)
        return functional.normalize(x[..., 0])

    def _front(self, x: Tensor) -> Tensor:
        """A small residual network, which halves the bands three times and keeps every frame."""

        def layer(owner: str, number: int, x: Tensor, step: int) -> Tensor:
            x = self._convolve(f"{owner}.conv{number}", x, stride=(step, 1), padding=1)
            return self._normalise(f"{owner}.bn{number}", x)

        x = layer("head", 1, x, 1).relu_()
        for stage in ("head.layer1", "head.layer2"):
            shortcut = self._convolve(f"{stage}.0.shortcut.0", x, stride=(2, 1))
            shortcut = self._normalise(f"{stage}.0.shortcut.1", shortcut)
            for block, step in ((f"{stage}.0", 2), (f"{stage}.1", 1)):
                x = layer(block, 2, layer(block, 1, x, step).relu_(), 1)
                x = shortcut = (x + shortcut).relu_()
        return layer("head", 2, x, 2).relu_().flatten(1, 2)

    def _dense_layer(self, name: str, x: Tensor, dilation: int) -> Tensor:
        """New channels, masked by what the whole voice and each two seconds of it are like."""
        x = self._convolve(f"{name}.linear1", self._activate(f"{name}.nonlinear1", x))
        x = self._activate(f"{name}.nonlinear2", x)
        context = functional.avg_pool1d(x, _CONTEXT_FRAMES, ceil_mode=True) + x.mean(2, True)
        mask = self._convolve(f"{name}.cam_layer.linear1", context).relu_()
        mask = self._convolve(f"{name}.cam_layer.linear2", mask).sigmoid_()
        x = self._convolve(f"{name}.cam_layer.linear_local", x, padding=dilation, dilation=dilation)
        return x * mask.repeat_interleave(_CONTEXT_FRAMES, 2)[..., : x.shape[2]]

    def _convolve(self, name: str, x: Tensor, **options: object) -> Tensor:
        convolve = functional.conv2d if x.ndim == 4 else functional.conv1d
        return convolve(x, *self._named(name, "weight", "bias"), **options)

    def _normalise(self, name: str, x: Tensor) -> Tensor:
        mean, variance = self._named(name, "running_mean", "running_var")
        weight, bias = self._named(name, "weight", "bias")
        return functional.batch_norm(x, mean, variance, weight, bias)

    def _activate(self, name: str, x: Tensor) -> Tensor:
        return self._normalise(f"{name}.batchnorm", x).relu_()

    def _named(self, owner: str, *names: str) -> list[Tensor | None]:
        return [self._weights.get(f"{owner}.{name}") for name in names]
