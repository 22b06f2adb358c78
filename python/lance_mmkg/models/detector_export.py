"""Converting DETR with its ResNet-50 to int8 ONNX, in seconds and without torch."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lance_mmkg.models.checkpoint import Affine, Checkpoint
from lance_mmkg.models.int8_graph import LARGEST_WEIGHT, Int8Graph

RANGES = Path(__file__).with_name("detector_ranges.json")
"""The least and the greatest value of each layer, from benchmarks/object_ranges.py."""

_BACKBONE = "model.backbone.conv_encoder.model."
_BLOCKS = (3, 4, 6, 3)
_NORM_EPSILON = 1e-5
_WIDTH = 256
_HIDDEN = 2048
_LAYERS = 6
_HEADS = 8


class _Quantized(NamedTuple):
    """A uint8 value of the graph, with what makes it a float."""

    name: str
    scale: np.ndarray
    zero: np.ndarray


def export_detector(repository: str, folder: Path) -> None:
    """Write a model from `pixels` and the `positions` of their cells to `logits` and `boxes`."""
    weights, graph = Checkpoint(repository, "model.safetensors"), Int8Graph(_NORM_EPSILON)
    kernel, bias = weights.layer("model.input_projection.")
    cells = graph.op("Transpose", _Backbone(graph, weights).features("pixels"), perm=[0, 2, 3, 1])
    cells = graph.op("Reshape", cells, np.array([1, -1, _HIDDEN], np.int64))
    x = graph.float_linear(cells, Affine(kernel[:, :, 0, 0], bias))
    x = _Transformer(graph, weights).objects(x, "positions")
    logits = graph.float_linear(x, weights.layer("class_labels_classifier."))
    for index, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        x = graph.float_linear(x, weights.layer(f"bbox_predictor.layers.{index}."))
        x = graph.op(activation, x)
    inputs = {"pixels": [1, 3, None, None], "positions": [1, None, _WIDTH]}
    graph.save_with(inputs, [logits, x], folder / "model.onnx")


class _Backbone:
    """The ResNet, in integers throughout. A range that starts at 0 does the work of a ReLU."""

    def __init__(self, graph: Int8Graph, weights: Checkpoint) -> None:
        self._graph, self._weights = graph, weights
        self._ranges = json.loads(RANGES.read_text())

    def features(self, pixels: str) -> str:
        op, grid = self._graph.op, self._grid("pixels")
        x = self._convolved(_Quantized(op("QuantizeLinear", pixels, *grid), *grid), "bn1", 2)
        pooled = op("MaxPool", x.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = x._replace(name=pooled)
        for stage, blocks in enumerate(_BLOCKS, 1):
            for index in range(blocks):
                x = self._block(x, f"layer{stage}.{index}", 2 if stage > 1 and not index else 1)
        return op("DequantizeLinear", *x)

    def _block(self, x: _Quantized, name: str, stride: int) -> _Quantized:
        change = self._convolved(x, f"{name}.bn1")
        change = self._convolved(self._convolved(change, f"{name}.bn2", stride), f"{name}.bn3")
        if name.endswith(".0"):
            x = self._convolved(x, f"{name}.downsample.1", stride)
        grid = self._grid(name)
        return _Quantized(self._graph.op("QLinearAdd", *x, *change, *grid), *grid)

    def _convolved(self, x: _Quantized, norm: str, stride: int = 1) -> _Quantized:
        """A convolution with its batch norm folded in, named by the latter."""
        convolution = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        kernel = self._weights.array(f"{_BACKBONE}{convolution}.weight")
        gain, bias, mean, variance = (
            self._weights.array(f"{_BACKBONE}{norm}.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + np.float32(_NORM_EPSILON))
        kernel, bias = kernel * gain[:, None, None, None], bias - mean * gain
        # A channel with next to no weights must still have a bias that fits in 32 bits.
        scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / LARGEST_WEIGHT, np.float32(1e-6))
        grid = self._grid(norm)
        name = self._graph.op(
            "QLinearConv",
            *x,
            _rounded(kernel / scales[:, None, None, None]),
            scales,
            np.zeros(len(scales), np.int8),
            *grid,
            np.rint(bias / (scales * x.scale)).astype(np.int32),
            strides=[stride] * 2,
            pads=[kernel.shape[-1] // 2] * 4,
        )
        return _Quantized(name, *grid)

    def _grid(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._ranges[layer]
        scale = (high - low) / 255
        return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)


def _rounded(kernel: np.ndarray) -> np.ndarray:
    """Whole weights that keep the sum of each filter, and of its part for each input channel.

    Inputs are mostly positive and smooth, so errors that cancel out barely reach the output.
    """
    parts = kernel.reshape(*kernel.shape[:2], -1)
    sums = _with_sums(parts.sum(axis=2), np.rint(parts.sum(axis=(1, 2))))
    whole = _with_sums(parts, sums).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
    return whole.reshape(kernel.shape).astype(np.int8)


def _with_sums(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Round each row to a given sum, by turning the values that are nearest to halfway."""
    whole = np.rint(values)
    lacking = (sums - whole.sum(axis=-1))[..., None]
    ranks = np.argsort(np.argsort((whole - values) * np.sign(lacking)))
    return whole + np.sign(lacking) * (ranks < np.abs(lacking))


class _Transformer:
    def __init__(self, graph: Int8Graph, weights: Checkpoint) -> None:
        self._graph, self._weights = graph, weights

    def objects(self, cells: str, positions: str) -> str:
        """A vector for each of the model's guesses at an object."""
        op = self._graph.op
        for layer in (f"model.encoder.layers.{index}." for index in range(_LAYERS)):
            placed = op("Add", cells, positions)
            cells = self._attention(cells, f"{layer}self_attn", placed, placed, cells)
            cells = self._feed_forward(cells, layer)
        queries = self._weights.array("model.query_position_embeddings.weight")[None]
        placed, x = op("Add", cells, positions), op("Identity", np.zeros_like(queries))
        for layer in (f"model.decoder.layers.{index}." for index in range(_LAYERS)):
            asking = op("Add", x, queries)
            x = self._attention(x, f"{layer}self_attn", asking, asking, x)
            x = self._attention(x, f"{layer}encoder_attn", op("Add", x, queries), placed, cells)
            x = self._feed_forward(x, layer)
        return self._graph.norm(x, self._weights.layer("model.decoder.layernorm."))

    def _attention(self, x: str, name: str, *query_key_value: str) -> str:
        graph, layer = self._graph, self._weights.layer
        projected = (
            graph.float_linear(values, layer(f"{name}.{part}_proj."))
            for part, values in zip("qkv", query_key_value, strict=True)
        )
        attended = graph.op("MultiHeadAttention", *projected, num_heads=_HEADS)
        change = graph.float_linear(attended, layer(f"{name}.out_proj."))
        return graph.norm(graph.op("Add", x, change), layer(f"{name}_layer_norm."))

    def _feed_forward(self, x: str, name: str) -> str:
        graph, layer = self._graph, self._weights.layer
        change = graph.feed_forward(
            x, layer(f"{name}fc1."), layer(f"{name}fc2."), activation="Relu"
        )
        return graph.norm(graph.op("Add", x, change), layer(f"{name}final_layer_norm."))
