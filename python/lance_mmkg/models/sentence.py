"""The sentence model, which puts transcripts, captions and queries in one text space."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lance_mmkg.models.framing import with_framings
from lance_mmkg.models.hub import model_source
from lance_mmkg.models.loading import (
    converted,
    loading,
    once,
    quiet_transformers,
    runs_batches_in_int8,
    torch_device,
)
from lance_mmkg.models.text_encoder import TextEncoder
from lance_mmkg.models.unigram import UNKNOWN, Unigram
from lance_mmkg.models.vectors import unit_vectors

_DIM = 384
# Raise it when a change to the export should replace what users have converted.
_RECIPE = "int8-v4"
_MAX_TOKENS = 128
# The model numbers its tokens as fairseq does: these, then SentencePiece's plus one.
_START, _PADDING, _END, _UNKNOWN = range(4)
_COMMON_PIECES = 8000


class SentenceModel:
    """The default: MiniLM for some fifty languages, in int8. Its weights load on first use."""

    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    dim = _DIM
    is_monolingual = False
    """Whether it takes all text in a language that it lacks to be alike."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 unit vector for each text, on the GPU if there is one."""
        return unit_vectors(texts, self._encode_passages, self.dim)

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        """As `embed`, but done on the processor sooner than PyTorch would be imported."""
        return unit_vectors(texts, self._encode, self.dim)

    def embed_query(self, text: str) -> np.ndarray:
        """The vector whose product with a text's says how well that text matches.

        Texts that the model makes little of, such as "Yes, okay" or a rare word, all point much
        the same way, and reach cosines of 0.8 with each other. That part of the query is left
        out, and so is its framing.
        """
        encoder, blank = _load(self.name)
        if not encoder.can_read(text):
            return np.zeros(self.dim, np.float32)
        vector = self.embed_queries([text])[0]
        return vector - blank @ vector @ blank

    def understands(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, whether its vector says anything about its meaning."""
        return np.array([_load(self.name)[0].can_read(text) for text in texts], bool)

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        return _load(self.name)[0].encode(texts)

    def _encode_passages(self, texts: Sequence[str]) -> np.ndarray:
        if runs_batches_in_int8():
            return self._encode(texts)
        return _in_torch(self.name)(list(map(_load(self.name)[0].token_ids, texts)))


class _Encoder:
    """Runs a folder that `export_sentence_model` wrote. Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._pieces = Unigram(folder)
        self._layers = TextEncoder(folder)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return self._layers.encode(map(self.token_ids, texts))

    def can_read(self, text: str) -> bool:
        """Whether the text has words, and few of them in a script that the tokenizer lacks."""
        pieces = self._pieces.encode(text, _MAX_TOKENS)
        return any(map(str.isalpha, text)) and 4 * pieces.count(UNKNOWN) < len(pieces)

    def blank_directions(self, tokenizer: Path) -> np.ndarray:
        """The two main directions of meaningless scraps of many languages, and the framings'."""
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor(model_file=str(tokenizer))
        embed = partial(unit_vectors, encode=self.encode, dim=_DIM)
        scraps = [
            pieces.decode([id_, _COMMON_PIECES - id_][: 1 + id_ % 2])
            for id_ in range(_UNKNOWN, _COMMON_PIECES - _UNKNOWN, 25)
        ]
        return with_framings(np.linalg.svd(embed(scraps), full_matrices=False)[2][:2], embed)

    def token_ids(self, text: str) -> list[int]:
        pieces = self._pieces.encode(text, _MAX_TOKENS - 2)
        return [_START, *(_UNKNOWN if id_ == UNKNOWN else id_ + 1 for id_ in pieces), _END]


@once
def _load(name: str) -> tuple[_Encoder, np.ndarray]:
    def export(folder: Path) -> None:
        from lance_mmkg.models.sentence_export import export_sentence_model, tokenizer_file

        export_sentence_model(name, folder)
        np.save(folder / "blank.npy", _Encoder(folder).blank_directions(tokenizer_file(name)))

    with loading(name):
        folder = converted(name, _RECIPE, export)
        return _Encoder(folder), np.load(folder / "blank.npy")


@once
def _in_torch(name: str) -> Callable[[list[list[int]]], np.ndarray]:
    with loading(name), quiet_transformers():
        import torch
        from torch.nn.utils.rnn import pad_sequence
        from transformers import AutoModel

        model = AutoModel.from_pretrained(model_source(name))
        model = model.requires_grad_(False).to(torch_device())

    def encode(texts: list[list[int]]) -> np.ndarray:
        rows = [torch.tensor(ids) for ids in texts]
        ids = pad_sequence(rows, batch_first=True, padding_value=_PADDING).to(model.device)
        mask = ids != _PADDING
        tokens = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return (tokens * mask[..., None]).sum(dim=1).cpu().numpy()

    return encode
