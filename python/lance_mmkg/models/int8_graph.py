"""Building blocks for a transformer as an ONNX graph whose large products are in int8."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lance_mmkg.models.checkpoint import Affine

_RUNTIME_DOMAIN = "com.microsoft"
_RUNTIME_OPERATORS = ("DynamicQuantizeMatMul", "MultiHeadAttention", "QLinearAdd")
# AVX2 adds pairs of products in 16 bits, and with larger weights that sum would saturate.
LARGEST_WEIGHT = 64
_MIXED_CHANNELS = 32

_Shape = Sequence[int | None]


def _hadamard(size: int) -> np.ndarray:
    """An orthogonal matrix, its own inverse, that spreads each channel evenly over all."""
    if size == 1:
        return np.ones((1, 1), np.float32)
    half = _hadamard(size // 2)
    return np.block([[half, half], [half, -half]]) / np.float32(np.sqrt(2))


_MIXER = _hadamard(_MIXED_CHANNELS)


def _mix_rows(matrix: np.ndarray) -> np.ndarray:
    return (matrix.reshape(-1, _MIXED_CHANNELS) @ _MIXER).reshape(matrix.shape)


def with_mixed_outputs(layer: Affine) -> Affine:
    """The layer followed by `Int8Graph.mix`, at no cost when it runs."""
    return Affine(_mix_rows(layer.weight.T).T, _mix_rows(layer.bias))


class Int8Graph:
    """Collects operators over one sequence of tokens, shaped (1, tokens, width).

    A few channels and tokens of a trained transformer are hundreds of times larger than the rest,
    and plain int8 rounds the rest away. `mix` evens out the channels and `uneven_linear` the
    tokens. Neither needs calibration data.
    """

    input = "tokens"

    def __init__(self, norm_epsilon: float) -> None:
        self._norm_epsilon = norm_epsilon
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator over named values and constants, and give its output's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}_{len(self._nodes)}"
        domain = _RUNTIME_DOMAIN if kind in _RUNTIME_OPERATORS else None
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def norm(self, x: str, layer: Affine) -> str:
        return self.op("LayerNormalization", x, *layer, epsilon=self._norm_epsilon)

    def float_linear(self, x: str, layer: Affine) -> str:
        return self.op("Add", self.op("MatMul", x, layer.weight.T), layer.bias)

    def mix(self, x: str, width: int) -> str:
        """Rotate each group of channels. The int8 layers undo it in their weights."""
        groups = self.op("Reshape", x, np.array([-1, _MIXED_CHANNELS], np.int64))
        mixed = self.op("MatMul", groups, _MIXER)
        return self.op("Reshape", mixed, np.array([1, -1, width], np.int64))

    def linear(self, mixed: str, layer: Affine) -> str:
        """An int8 layer over mixed tokens of like size, such as a layer norm gives."""
        return self.op("DynamicQuantizeMatMul", mixed, *_quantize(layer.weight), "", layer.bias)

    def uneven_linear(self, mixed: str, layer: Affine) -> str:
        """An int8 layer over mixed tokens, with a scale for each."""
        highest, lowest = (self.op(end, mixed, [-1]) for end in ("ReduceMax", "ReduceMin"))
        size = self.op("Max", highest, self.op("Neg", lowest), np.float32(1e-12))
        scaled = self.op("Div", mixed, size)
        product = self.op("DynamicQuantizeMatMul", scaled, *_quantize(layer.weight))
        return self.op("Add", self.op("Mul", product, size), layer.bias)

    def feed_forward(
        self, normed: str, first: Affine, second: Affine, *, activation: str = "Gelu"
    ) -> str:
        """Two int8 layers with an activation between them."""
        hidden = self.linear(self.mix(normed, len(second.bias)), first)
        return self.uneven_linear(self.mix(self.op(activation, hidden), len(first.bias)), second)

    def save(self, output: str, tokens: int, width: int, path: Path) -> None:
        """Write the model, whose input is so many tokens of that width."""
        self.save_with({self.input: [1, tokens, width]}, [output], path)

    def save_with(self, inputs: Mapping[str, _Shape], outputs: list[str], path: Path) -> None:
        """Write the model, with inputs of these names and shapes."""

        def floats(name: str, shape: _Shape | None = None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            self._nodes,
            path.stem,
            [floats(name, shape) for name, shape in inputs.items()],
            list(map(floats, outputs)),
            self._constants,
        )
        operators = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=10)
        # Weights in a file of their own are mapped, not parsed, so the model starts sooner.
        onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.weights")

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _quantize(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mixed = _mix_rows(weight)
    scales = np.maximum(np.abs(mixed).max(axis=1), 1e-12) / np.float32(LARGEST_WEIGHT)
    return np.rint(mixed / scales[:, None]).astype(np.int8).T, scales
