"""Converting open_clip's ViT-B-16-SigLIP checkpoint to int8 ONNX, in seconds and without torch."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from lance_mmkg.models.int8_graph import Affine, Int8Graph, with_mixed_outputs
from lance_mmkg.models.loading import hub_file

_REPOSITORY = "timm/ViT-B-16-SigLIP"
_WIDTH = 768
_LAYERS = 12
_HEADS = 12


class _Block(NamedTuple):
    attention_norm: Affine
    qkv: Affine
    attention_out: Affine
    mlp_norm: Affine
    mlp_in: Affine
    mlp_out: Affine


_TEXT_BLOCK = ("ln_1.", "attn.in_proj_", "attn.out_proj.", "ln_2.", "mlp.c_fc.", "mlp.c_proj.")
_PICTURE_BLOCK = ("norm1.", "attn.qkv.", "attn.proj.", "norm2.", "mlp.fc1.", "mlp.fc2.")


class _Weights:
    def __init__(self, tower: str) -> None:
        self._file = safe_open(hub_file(_REPOSITORY, "open_clip_model.safetensors"), "numpy")
        self._tower = tower

    def array(self, name: str) -> np.ndarray:
        return self._file.get_tensor(f"{self._tower}.{name}")

    def layer(self, prefix: str) -> Affine:
        return Affine(self.array(f"{prefix}weight"), self.array(f"{prefix}bias"))

    def block(self, prefix: str, parts: tuple[str, ...]) -> _Block:
        return _Block(*(self.layer(prefix + part) for part in parts))


def export_text(folder: Path) -> None:
    """Write the text tower, which takes embedded tokens, with its tokenizer and tables."""
    weights, graph = _Weights("text"), Int8Graph()
    x = graph.input
    for index in range(_LAYERS):
        block = weights.block(f"transformer.resblocks.{index}.", _TEXT_BLOCK)
        x = _block(graph, x, block, graph.with_earlier, only_last_token=index == _LAYERS - 1)
    x = graph.norm(x, weights.layer("ln_final."))
    x = graph.float_linear(x, weights.layer("text_projection."))
    graph.save(x, None, _WIDTH, folder / "model.onnx")
    np.save(folder / "positions.npy", weights.array("positional_embedding"))
    np.save(folder / "tokens.npy", weights.array("token_embedding.weight").astype(np.float16))
    shutil.copyfile(hub_file(_REPOSITORY, "tokenizer.json"), folder / "tokenizer.json")


def export_picture(folder: Path) -> None:
    """Write the picture tower, which takes a row of pixels for each patch."""
    weights, graph = _Weights("visual.trunk"), Int8Graph()
    kernel, bias = weights.layer("patch_embed.proj.")
    positions = weights.array("pos_embed")
    x = graph.float_linear(graph.input, Affine(kernel.reshape(_WIDTH, -1), bias))
    x = graph.op("Add", x, positions)
    for index in range(_LAYERS):
        x = _block(graph, x, weights.block(f"blocks.{index}.", _PICTURE_BLOCK))
    x = _pool(graph, graph.norm(x, weights.layer("norm.")), weights)
    graph.save(x, positions.shape[1], kernel[0].size, folder / "model.onnx")


def _block(
    graph: Int8Graph,
    x: str,
    block: _Block,
    context: Callable[[str], str] = lambda own: own,
    only_last_token: bool = False,
) -> str:
    """`context` turns the tokens' own keys or values into all those that they attend to."""
    normed = asking = graph.mix(graph.norm(x, block.attention_norm), _WIDTH)
    if only_last_token:
        x, asking = (graph.op("Gather", tokens, [-1], axis=1) for tokens in (x, normed))
    query, key, value = _split(block.qkv, 3)
    attended = graph.op(
        "MultiHeadAttention",
        graph.linear(asking, query),
        context(graph.linear(normed, key)),
        # Attention only averages values, so mixed values give a mixed result.
        context(graph.linear(normed, with_mixed_outputs(value))),
        num_heads=_HEADS,
    )
    x = graph.op("Add", x, graph.linear(attended, block.attention_out))
    hidden = graph.linear(graph.mix(graph.norm(x, block.mlp_norm), _WIDTH), block.mlp_in)
    hidden = graph.mix(graph.op("Gelu", hidden), len(block.mlp_in.bias))
    return graph.op("Add", x, graph.uneven_linear(hidden, block.mlp_out))


def _pool(graph: Int8Graph, x: str, weights: _Weights) -> str:
    """One learned query attends to every patch."""
    weight, bias = weights.layer("attn_pool.q.")
    query = weights.array("attn_pool.latent") @ weight.T + bias
    mixed = graph.mix(x, _WIDTH)
    key, value = (graph.linear(mixed, part) for part in _split(weights.layer("attn_pool.kv."), 2))
    x = graph.op("MultiHeadAttention", query, key, value, num_heads=_HEADS)
    x = graph.float_linear(x, weights.layer("attn_pool.proj."))
    hidden = graph.norm(x, weights.layer("attn_pool.norm."))
    hidden = graph.op("Gelu", graph.float_linear(hidden, weights.layer("attn_pool.mlp.fc1.")))
    return graph.op("Add", x, graph.float_linear(hidden, weights.layer("attn_pool.mlp.fc2.")))


def _split(layer: Affine, parts: int) -> list[Affine]:
    return list(map(Affine, np.split(layer.weight, parts), np.split(layer.bias, parts)))
