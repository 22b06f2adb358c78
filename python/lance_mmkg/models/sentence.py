"""The sentence model, which puts transcripts, captions and queries in one text space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lance_mmkg.models.loading import hub_file, loading, once
from lance_mmkg.models.runtime import open_session
from lance_mmkg.models.vectors import unit_vectors

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE_DIM = 384

_AS_ONNX = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256


def embed_sentences(texts: Sequence[str]) -> np.ndarray:
    """One float32 unit vector for each text."""
    return unit_vectors(texts, _encode, SENTENCE_DIM)


def _encode(texts: Sequence[str]) -> np.ndarray:
    tokenizer, session = _load()
    encodings = tokenizer.encode_batch(list(texts))
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = session.run(None, inputs)[0]
    return (tokens * mask[..., None]).sum(axis=1)


@once
def _load() -> tuple[Any, Any]:
    with loading(SENTENCE_MODEL):
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(hub_file(_AS_ONNX, "tokenizer.json")))
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.enable_padding()
        return tokenizer, open_session(hub_file(_AS_ONNX, "onnx/model.onnx"))
