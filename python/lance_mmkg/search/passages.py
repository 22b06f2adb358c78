"""Search by meaning and by exact words over the transcripts, captions and other text of a graph."""

import math
import threading
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.models import SENTENCE_DIM, SENTENCE_MODEL, embed_sentences
from lance_mmkg.search import relevance
from lance_mmkg.search.wording import stems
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
        self._words = self._index_words(earlier)

        self._stored = graph.table(TEXT_VECTORS) if graph.text_model == SENTENCE_MODEL else None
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
        phrase = self._holding(words) if len(keywords) > 1 else np.zeros(len(self))
        return relevance.passage(self._cosines(topic), self._share_of(keywords), phrase)

    def _cosines(self, topic: str) -> np.ndarray:
        query = embed_sentences([topic])[0]
        cosines = np.empty(len(self), np.float32)
        stored = self._stored_row >= 0
        cosines[~stored] = self._unstored_vectors @ query
        if stored.any():
            products = np.concatenate([matrix @ query for matrix in self._stored_vectors()])
            cosines[stored] = products[self._stored_row[stored]]
        return cosines

    def _stored_vectors(self) -> Iterator[np.ndarray]:
        for batch in self._stored.to_batches(["vector"]) if self._stored else ():
            yield batch["vector"].flatten().to_numpy().reshape(-1, SENTENCE_DIM)

    def _share_of(self, words: list[str]) -> np.ndarray:
        """How much of the query each passage holds, with BM25's weight for each word's rarity."""
        found, total = np.zeros(len(self)), 0.0
        for word in dict.fromkeys(words):
            holding = self._holding([word])
            weight = math.log((len(self) + 1) / (holding.sum() + 0.5))
            found += weight * holding
            total += weight
        return found / total if total else found

    def _holding(self, words: list[str]) -> np.ndarray:
        return pc.match_substring(self._words, _spaced(words)).to_numpy(zero_copy_only=False)

    def _index_words(self, earlier: "Passages | None") -> pa.Array:
        # Lance's own search neither stems nor folds accents in rows that no index covers yet.
        known = pa.nulls(len(self), pa.large_string())
        if earlier is not None:
            known = earlier._words.take(pc.index_in(self._texts, earlier._texts).combine_chunks())
        new = self._texts.filter(known.is_null()).to_pylist()
        words = [_spaced(stems(text, keep_stop_words=True)) for text in new]
        return pc.replace_with_mask(known, known.is_null(), pa.array(words, known.type))

    def _embed_unstored(self, earlier: "Passages | None") -> np.ndarray:
        vectors = np.empty((len(self._unstored_texts), SENTENCE_DIM), np.float32)
        new = np.ones(len(vectors), bool)
        if earlier is not None:
            known = _positions(self._unstored_texts, earlier._unstored_texts)
            new = known < 0
            vectors[~new] = earlier._unstored_vectors[known[~new]]
        vectors[new] = embed_sentences(self._unstored_texts.filter(new).to_pylist())
        return vectors


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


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
