"""Search by meaning and by exact words over the transcripts, captions and other text of a graph."""

import math
import threading
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.knowledge.texts import sentence_model_of
from lance_mmkg.search import relevance
from lance_mmkg.search.words import holding, spaced, stems
from lance_mmkg.store import MEDIA, TEXT_VECTORS, GraphStore


class Passages:
    """The nodes of one graph version that have text.

    Stored sentence vectors are streamed from Lance for each query. Text that has none, such as
    what users append, is embedded here. Work done for `earlier` is kept for the texts it shares.
    """

    def __init__(self, graph: GraphStore, earlier: "Passages | None") -> None:
        rows = graph.table(MEDIA).to_table(["id", "type", "asset_id", "text"], filter="text != ''")
        self.ids, self._assets, self._texts = rows["id"], rows["asset_id"], rows["text"]
        self.is_speech = pc.equal(rows["type"].cast(pa.string()), "AUDIO_SEGMENT").to_numpy()
        self.model = sentence_model_of(graph)
        if earlier is not None and earlier.model.name != self.model.name:
            earlier = None
        self._readings = self._read(earlier)
        self._words = self._readings.field("words")
        self._understood = self._readings.field("understood").to_numpy(zero_copy_only=False)

        self._stored = graph.table(TEXT_VECTORS) if graph.text_model == self.model.name else None
        stored_ids = (
            self._stored.to_table(["node_id"])["node_id"] if self._stored else self.ids.slice(0, 0)
        )
        self._stored_row = _positions(self.ids, stored_ids)
        self._unstored_texts = self._texts.filter(self._stored_row < 0)
        self._unstored_vectors = self._embed_unstored(earlier)

    def __len__(self) -> int:
        return len(self.ids)

    def within(self, asset_ids: Sequence[str]) -> np.ndarray:
        """Which passages belong to these assets."""
        return pc.is_in(self._assets, pa.array(asset_ids, pa.string())).to_numpy()

    def rows_of(self, node_ids: Sequence[str]) -> np.ndarray:
        """The passages among these nodes."""
        return np.flatnonzero(pc.is_in(self.ids, pa.array(node_ids)).to_numpy())

    def log_odds(self, topic: str) -> np.ndarray:
        """How well each passage matches."""
        words = stems(topic, keep_stop_words=True)
        keywords = stems(topic) or words
        phrase = holding(self._words, words) if len(keywords) > 1 else np.zeros(len(self))
        meaning = relevance.TEXT_TO_TEXT[self.model.name](self._cosines(topic))
        return relevance.passage(meaning, self._share_of(keywords), phrase)

    def _cosines(self, topic: str) -> np.ndarray:
        query = self.model.embed_query(topic)
        cosines = np.empty(len(self), np.float32)
        stored = self._stored_row >= 0
        cosines[~stored] = self._unstored_vectors @ query
        if stored.any():
            products = np.concatenate([matrix @ query for matrix in self._stored_vectors()])
            cosines[stored] = products[self._stored_row[stored]]
        return cosines * self._understood

    def _stored_vectors(self) -> Iterator[np.ndarray]:
        for batch in self._stored.to_batches(["vector"]) if self._stored else ():
            yield batch["vector"].flatten().to_numpy().reshape(-1, self.model.dim)

    def _share_of(self, words: list[str]) -> np.ndarray:
        """How much of the query each passage holds, with BM25's weight for each word's rarity."""
        found, total = np.zeros(len(self)), 0.0
        for word in dict.fromkeys(words):
            held = holding(self._words, [word])
            weight = math.log((len(self) + 1) / (held.sum() + 0.5))
            found += weight * held
            total += weight
        return found / total if total else found

    def _read(self, earlier: "Passages | None") -> pa.StructArray:
        # Lance's own search neither stems nor folds accents in rows that no index covers yet.
        texts = self._texts.combine_chunks()
        known = earlier._texts.combine_chunks() if earlier else texts.slice(0, 0)
        new = pc.unique(texts.filter(_positions(texts, known) < 0))
        words = [spaced(stems(text, keep_stop_words=True)) for text in new.to_pylist()]
        readings = pa.StructArray.from_arrays(
            [pa.array(words, pa.large_string()), pa.array(self.model.understands(new.to_pylist()))],
            ["words", "understood"],
        )
        if earlier:
            readings = pa.concat_arrays([earlier._readings, readings])
        return readings.take(pc.index_in(texts, pa.concat_arrays([known, new])))

    def _embed_unstored(self, earlier: "Passages | None") -> np.ndarray:
        vectors = np.empty((len(self._unstored_texts), self.model.dim), np.float32)
        new = np.ones(len(vectors), bool)
        if earlier is not None:
            known = _positions(self._unstored_texts, earlier._unstored_texts)
            new = known < 0
            vectors[~new] = earlier._unstored_vectors[known[~new]]
        vectors[new] = self.model.embed(self._unstored_texts.filter(new).to_pylist())
        return vectors


def _positions(values: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Where each value is in `among`, or -1."""
    return pc.index_in(values, among).fill_null(-1).to_numpy()


_lock = threading.Lock()
_by_engine: WeakKeyDictionary[object, Passages] = WeakKeyDictionary()
_last_built: Passages | None = None


def passages_of(graph: GraphStore) -> Passages:
    """The passages of a snapshot, built once for each version."""
    global _last_built
    with _lock:
        if graph.engine not in _by_engine:
            _by_engine[graph.engine] = _last_built = Passages(graph, _last_built)
        return _by_engine[graph.engine]
