"""Converting the sentence model, a BERT, to int8 ONNX, in seconds and without torch."""

from pathlib import Path

import numpy as np

from lance_mmkg.models.checkpoint import Checkpoint
from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.int8_graph import Int8Graph, with_mixed_outputs
from lance_mmkg.models.unigram import export_unigram

_WIDTH = 384
_LAYERS = 12
_HEADS = 12


def export_sentence_model(repository: str, folder: Path) -> None:
    """Write the encoder, which takes embedded tokens, with its tokenizer and tables."""
    weights, graph = Checkpoint(repository, "model.safetensors"), Int8Graph(norm_epsilon=1e-12)
    x = graph.norm(graph.input, weights.layer("embeddings.LayerNorm."))
    for index in range(_LAYERS):
        x = _block(graph, x, weights, f"encoder.layer.{index}.")
    graph.save(x, None, _WIDTH, folder / "model.onnx")
    words, places, kinds = (
        weights.array(f"embeddings.{table}_embeddings.weight")
        for table in ("word", "position", "token_type")
    )
    np.save(folder / "tokens.npy", words.astype(np.float16))
    np.save(folder / "positions.npy", places + kinds[0])
    export_unigram(tokenizer_file(repository), folder)


def tokenizer_file(repository: str) -> Path:
    """The model's SentencePiece model, which is a unigram one in spite of its name."""
    return hub_file(repository, "sentencepiece.bpe.model")


def _block(graph: Int8Graph, x: str, weights: Checkpoint, prefix: str) -> str:
    query, key, value = (
        weights.layer(f"{prefix}attention.self.{part}.") for part in ("query", "key", "value")
    )
    mixed = graph.mix(x, _WIDTH)
    projected = (graph.linear(mixed, part) for part in (query, key, with_mixed_outputs(value)))
    attended = graph.op("MultiHeadAttention", *projected, num_heads=_HEADS)
    attended = graph.linear(attended, weights.layer(f"{prefix}attention.output.dense."))
    x = graph.op("Add", x, attended)
    x = graph.norm(x, weights.layer(f"{prefix}attention.output.LayerNorm."))
    layers = (weights.layer(f"{prefix}{part}.dense.") for part in ("intermediate", "output"))
    x = graph.op("Add", x, graph.feed_forward(x, *layers))
    return graph.norm(x, weights.layer(f"{prefix}output.LayerNorm."))
