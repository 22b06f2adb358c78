"""The sentence model of graphs that release 0.1.0 made, which knows only English."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lance_mmkg.models.english import ONLY_ENGLISH, WORD, require_readable
from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.loading import loading, once
from lance_mmkg.models.runtime import open_session
from lance_mmkg.models.sentence import SentenceModel

_AS_ONNX = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256


class EnglishSentenceModel(SentenceModel):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    is_monolingual = True

    def embed_query(self, text: str) -> np.ndarray:
        """The text's own vector, or `UnreadableQueryError`."""
        tokens = _load(self.name)[0].encode(text, add_special_tokens=False).tokens
        unknown_share = tokens.count("[UNK]") / max(len(tokens), 1)
        require_readable(text, self.name, _vocabulary(self.name).__contains__, unknown_share)
        return self.embed([text])[0]

    def understands(self, texts: Sequence[str]) -> np.ndarray:
        """Whether most of each text's letters are in English words.

        Any two texts of another language look alike to this model, even in Latin letters.
        """
        english = _vocabulary(self.name)

        def is_english(text: str) -> bool:
            words = WORD.findall(text.lower())
            known = "".join(word for word in words if word in english)
            enough = 0.75 if ONLY_ENGLISH.isdisjoint(words) else 0.5
            return len(known) > enough * len("".join(words))

        return np.array([is_english(text) for text in texts], bool)

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        tokenizer, session = _load(self.name)
        encodings = tokenizer.encode_batch(list(texts))
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = session.run(None, inputs)[0]
        return (tokens * mask[..., None]).sum(axis=1)

    _encode_passages = _encode


@once
def _load(name: str) -> tuple[Any, Any]:
    with loading(name):
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(hub_file(_AS_ONNX, "tokenizer.json")))
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.enable_padding()
        return tokenizer, open_session(hub_file(_AS_ONNX, "onnx/model.onnx"), prefers_gpu=True)


@once
def _vocabulary(name: str) -> frozenset[str]:
    return frozenset(filter(str.isascii, _load(name)[0].get_vocab()))
