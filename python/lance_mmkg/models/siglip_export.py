"""Converting open_clip's ViT-B-16 SigLIPs to int8, in seconds and without torch."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lance_mmkg import _native
from lance_mmkg.models.checkpoint import Affine, Checkpoint
from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.int8_graph import Int8Graph, with_mixed_outputs
from lance_mmkg.models.siglip_checkpoints import Siglip
from lance_mmkg.models.text_encoder import LAYERS_FILE, export_tables

_WEIGHTS = "open_clip_model.safetensors"
_NORM_EPSILON = 1e-6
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


def export_text(model: Siglip, folder: Path) -> None:
    """Write the text tower, with its tokenizer and tables."""
    weights = Checkpoint(model.repository, _WEIGHTS, "text.")

    def layer(index: int) -> list[Affine]:
        block = _read_block(weights, f"transformer.resblocks.{index}.", _TEXT_BLOCK)
        attention = [*_split(block.qkv, 3), block.attention_out]
        return [block.attention_norm, block.mlp_norm, *attention, block.mlp_in, block.mlp_out]

    _native.write_encoder(
        folder / LAYERS_FILE,
        map(layer, range(_LAYERS)),
        weights.layer("ln_final."),
        heads=_HEADS,
        norm_epsilon=_NORM_EPSILON,
        keeps_norms=False,
        takes_last_token=True,
    )
    for name, values in weights.layer("text_projection.")._asdict().items():
        np.save(folder / f"{name}.npy", values)
    export_tables(folder, *map(weights.array, ("token_embedding.weight", "positional_embedding")))
    tokenizer = hub_file(model.repository, "tokenizer.json")
    if model.multilingual:
        (folder / "tokenizer.model").write_bytes(_as_sentencepiece(tokenizer))
    else:
        shutil.copyfile(tokenizer, folder / "tokenizer.json")


def _as_sentencepiece(tokenizer: Path) -> bytes:
    """Gemma's tokenizer in its first form, which loads in a tenth of the time."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto(
        trainer_spec={"model_type": "BPE", "byte_fallback": True},
        normalizer_spec={"name": "identity", "add_dummy_prefix": False},
    )
    kinds = dict.fromkeys(("<pad>", "<eos>", "<bos>"), "CONTROL") | {"<unk>": "UNKNOWN"}
    kinds |= {f"<0x{byte:02X}>": "BYTE" for byte in range(256)}
    ids = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    ids["<0x09>"] = ids.pop("\t")  # This file spells out that one byte.
    # Pieces are numbered in the order in which they merge.
    for piece in sorted(ids, key=ids.get):
        model.pieces.add(piece=piece, score=-ids[piece], type=kinds.get(piece, "NORMAL"))
    return model.SerializeToString()


def export_picture(model: Siglip, folder: Path) -> None:
    """Write the picture tower for ONNX Runtime, which takes a row of pixels for each patch."""
    weights = Checkpoint(model.repository, _WEIGHTS, "visual.trunk.")
    graph = Int8Graph(_NORM_EPSILON)
    kernel, bias = weights.layer("patch_embed.proj.")
    positions = weights.array("pos_embed")
    x = graph.float_linear(graph.input, Affine(kernel.reshape(_WIDTH, -1), bias))
    x = graph.op("Add", x, positions)
    for index in range(_LAYERS):
        x = _block(graph, x, _read_block(weights, f"blocks.{index}.", _PICTURE_BLOCK))
    x = _pool(graph, graph.norm(x, weights.layer("norm.")), weights)
    graph.save(x, positions.shape[1], kernel[0].size, folder / "model.onnx")


def _read_block(weights: Checkpoint, prefix: str, parts: tuple[str, ...]) -> _Block:
    return _Block(*(weights.layer(prefix + part) for part in parts))


def _block(graph: Int8Graph, x: str, block: _Block) -> str:
    normed = graph.mix(graph.norm(x, block.attention_norm), _WIDTH)
    query, key, value = _split(block.qkv, 3)
    attended = graph.op(
        "MultiHeadAttention",
        graph.linear(normed, query),
        graph.linear(normed, key),
        # Attention only averages values, so mixed values give a mixed result.
        graph.linear(normed, with_mixed_outputs(value)),
        num_heads=_HEADS,
    )
    x = graph.op("Add", x, graph.linear(attended, block.attention_out))
    normed = graph.norm(x, block.mlp_norm)
    return graph.op("Add", x, graph.feed_forward(normed, block.mlp_in, block.mlp_out))


def _pool(graph: Int8Graph, x: str, weights: Checkpoint) -> str:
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
