"""Converting the sentence model, a BERT, to int8, in seconds and without torch."""

from pathlib import Path

from lance_mmkg import _native
from lance_mmkg.models.checkpoint import Affine, Checkpoint
from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.text_encoder import LAYERS_FILE, export_tables
from lance_mmkg.models.unigram import export_unigram

_LAYERS = 12
_HEADS = 12
_LINEARS = (
    *(f"attention.self.{part}" for part in ("query", "key", "value")),
    *(f"{part}.dense" for part in ("attention.output", "intermediate", "output")),
)


def export_sentence_model(repository: str, folder: Path) -> None:
    """Write the encoder with its tokenizer and tables."""
    weights = Checkpoint(repository, "model.safetensors")

    def norm_before(index: int) -> Affine:
        """BERT counts it as the end of the layer before."""
        owner = f"encoder.layer.{index - 1}.output" if index else "embeddings"
        return weights.layer(f"{owner}.LayerNorm.")

    def layer(index: int) -> list[Affine]:
        parts = ("attention.output.LayerNorm", *_LINEARS)
        return [
            norm_before(index),
            *(weights.layer(f"encoder.layer.{index}.{it}.") for it in parts),
        ]

    _native.write_encoder(
        folder / LAYERS_FILE,
        map(layer, range(_LAYERS)),
        norm_before(_LAYERS),
        heads=_HEADS,
        norm_epsilon=1e-12,
        keeps_norms=True,
        takes_last_token=False,
    )
    words, places, kinds = (
        weights.array(f"embeddings.{table}_embeddings.weight")
        for table in ("word", "position", "token_type")
    )
    export_tables(folder, words, places + kinds[0])
    export_unigram(tokenizer_file(repository), folder)


def tokenizer_file(repository: str) -> Path:
    """The model's SentencePiece model, which is a unigram one in spite of its name."""
    return hub_file(repository, "sentencepiece.bpe.model")
