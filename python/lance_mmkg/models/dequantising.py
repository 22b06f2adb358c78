"""Making OpenCV's block-quantised models into ones that ONNX Runtime runs, at any size."""

from pathlib import Path

import onnx
from onnx import numpy_helper


def dequantise(source: Path, target: Path) -> None:
    """Write the model with float32 weights, and with no fixed shape for what flows through it."""
    model = onnx.load(source)
    graph = model.graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            codes, scales, zeros = (weights.pop(name).astype("float32") for name in node.input)
            blocks = codes.reshape(scales.size, -1) - zeros.reshape(-1, 1)
            weights[node.output[0]] = (blocks * scales.reshape(-1, 1)).reshape(codes.shape)
        else:
            nodes.append(node)
    inputs, outputs = (
        [onnx.helper.make_tensor_value_info(end.name, onnx.TensorProto.FLOAT, None) for end in ends]
        for ends in (graph.input[:1], graph.output)
    )
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, inputs, outputs, tensors))
    onnx.save(model, target)
