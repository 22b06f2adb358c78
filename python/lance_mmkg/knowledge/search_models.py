"""A graph's models, as its queries use them. None loads until a query needs it."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lance_mmkg.knowledge.texts import sentence_model_of
from lance_mmkg.query.engine import Embedder
from lance_mmkg.query.search_models import Criteria, RunQuery
from lance_mmkg.store import MEDIA
from lance_mmkg.store.location import Location
from lance_mmkg.store.snapshot import Snapshot

# The vectors of text that has none stored, by digest. All versions of an open graph share them.
_unstored: WeakKeyDictionary[Location, dict[tuple[str, bytes], np.ndarray]] = WeakKeyDictionary()


class GraphModels:
    """Implements `SearchModels`."""

    def __init__(self, snapshot: Snapshot, embedder: Embedder | None, vectors: Any) -> None:
        """`vectors` is the version's TextVectors."""
        record = snapshot.record
        self._embedder, self._picture_model = embedder, record.embedding_model
        self._sentences = model = sentence_model_of(record)
        self._unstored = _unstored.setdefault(snapshot.location, {})
        self.stored = (MEDIA, vectors) if record.text_model == model.name else None
        self.dimension, self.is_monolingual = model.dim, model.is_monolingual

    def understands(self, texts: Sequence[str]) -> list[bool]:
        return self._sentences.understands(texts).tolist()

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        return self._sentences.embed_queries(texts)

    def embed_passages(self, texts: Sequence[str]) -> np.ndarray:
        model, known = self._sentences, self._unstored
        keys = [(model.name, blake2b(text.encode(), digest_size=16).digest()) for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        known.update(zip(new, model.embed(list(new.values())), strict=True))
        return np.stack([known[key] for key in keys])

    def criteria(self, run: RunQuery, query: str | bytes, visual: bool, has_text: bool) -> Criteria:
        from lance_mmkg.search.criteria import text_criteria, visual_criteria

        if visual or isinstance(query, bytes):
            return visual_criteria(run, self._embedder, self._picture_model, query)
        return text_criteria(run, self._sentences if has_text else None, query)
