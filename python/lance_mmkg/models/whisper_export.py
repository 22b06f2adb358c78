"""Converting Whisper checkpoints to CTranslate2's int8 form."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from tokenizers import Tokenizer

from lance_mmkg.models.checkpoint import Affine, Checkpoint
from lance_mmkg.models.hub import hub_file, model_source
from lance_mmkg.models.loading import quiet_transformers

# What faster-whisper reads beside the weights.
_COPIED_FILES = ["tokenizer.json", "preprocessor_config.json"]


def convert_with_torch(source: str, folder: Path) -> None:
    """Convert a repository or a folder in any form that transformers loads."""
    with quiet_transformers():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(model_source(source), copy_files=_COPIED_FILES)
        converter.convert(str(folder), quantization="int8", force=True)


def export_whisper(repository: str, folder: Path) -> None:
    """Write the same files for one of OpenAI's own checkpoints, without torch."""
    shape, generation = (
        json.loads(hub_file(repository, name).read_bytes())
        for name in ("config.json", "generation_config.json")
    )
    sides = ("encoder", "decoder")
    spec = WhisperSpec(
        *(shape[f"{side}_{size}"] for side in sides for size in ("layers", "attention_heads"))
    )
    weights = Checkpoint(repository, "model.safetensors", "model.")
    for side in sides:
        _set_stack(getattr(spec, side), weights, f"{side}.")
    for name in ("conv1", "conv2"):
        layer = getattr(spec.encoder, name)
        layer.weight, layer.bias = weights.layer(f"encoder.{name}.")
    tokens = weights.array("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = tokens

    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation["alignment_heads"]
    tokenizer = Tokenizer.from_file(str(hub_file(repository, "tokenizer.json")))
    spec.register_vocabulary(list(map(tokenizer.id_to_token, range(len(tokens)))))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))
    for name in _COPIED_FILES:
        shutil.copyfile(hub_file(repository, name), folder / name)


def _set_stack(stack: Any, weights: Checkpoint, prefix: str) -> None:
    stack.position_encodings.encodings = weights.array(f"{prefix}embed_positions.weight")
    stack.layer_norm.gamma, stack.layer_norm.beta = weights.layer(f"{prefix}layer_norm.")
    for index, block in enumerate(stack.layer):
        own = f"{prefix}layers.{index}."
        _set_attention(block.self_attention, weights, f"{own}self_attn", ("qkv",))
        if hasattr(block, "attention"):
            _set_attention(block.attention, weights, f"{own}encoder_attn", ("q", "kv"))
        norm, first, second = block.ffn.layer_norm, block.ffn.linear_0, block.ffn.linear_1
        norm.gamma, norm.beta = weights.layer(f"{own}final_layer_norm.")
        first.weight, first.bias = weights.layer(f"{own}fc1.")
        second.weight, second.bias = weights.layer(f"{own}fc2.")


def _set_attention(spec: Any, weights: Checkpoint, name: str, fused: tuple[str, ...]) -> None:
    """Each of `fused` names the projections, of query, key and value, that become one layer."""
    keys = weights.array(f"{name}.k_proj.weight")
    layers = {part: weights.layer(f"{name}.{part}_proj.") for part in "qv"}
    layers["k"] = Affine(keys, np.zeros(len(keys), keys.dtype))
    *inputs, output = spec.linear
    for layer, parts in zip(inputs, fused, strict=True):
        layer.weight = np.concatenate([layers[part].weight for part in parts])
        layer.bias = np.concatenate([layers[part].bias for part in parts])
    output.weight, output.bias = weights.layer(f"{name}.out_proj.")
    spec.layer_norm.gamma, spec.layer_norm.beta = weights.layer(f"{name}_layer_norm.")
