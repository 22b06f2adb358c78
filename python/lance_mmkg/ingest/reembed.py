"""Embedding a graph again, with other models, from its stored payloads and text."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, MediaError, ModelError
from lance_mmkg.ingest.vector_cache import VectorCache, vector_cache
from lance_mmkg.ingest.vectors import clip_vector
from lance_mmkg.models import SentenceModel
from lance_mmkg.store import MEDIA, TEMPORAL_EDGES, TEXT_VECTORS, GraphStore
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.reader import GraphReader, NamedEmbedder
from lance_mmkg.store.schema import EDGE_KEY
from lance_mmkg.store.snapshot import VersionRetiredError
from lance_mmkg.store.vectors import replace_embeddings, replace_text_vectors

OnProgress = Callable[[int, int], None]

_PICTURES_AT_ONCE = 16
_TEXTS_AT_ONCE = 256
# Each pass takes what others wrote during the one before. The rest is done while they wait.
_PASSES = 3


@dataclass
class ReembedReport:
    """The version that was made, and how many nodes have new vectors."""

    version: int = 0
    embeddings: int = 0
    text_vectors: int = 0
    discarded: tuple[str, ...] = ()
    """The nodes that lost their embedding, since they have no picture to make one from."""


class _Pictures:
    """The new embeddings of one version's nodes."""

    def __init__(self, graph: GraphReader, model: NamedEmbedder, cache: VectorCache) -> None:
        self._graph, self._model, self._cache = graph, model, cache
        media = graph.table(MEDIA)
        nodes = media.to_table(["id", "type", "checksum"]).to_pylist()
        pictured = [n for n in nodes if n["type"] != "AUDIO_SEGMENT" and n["checksum"] is not None]
        frames = {node["id"] for node in pictured if node["type"] == "IMAGE"}
        clips = {node["id"] for node in nodes if node["type"] == "VIDEO_CLIP"}
        # As at ingest, a clip takes its vector from its frames.
        self._frames_of: dict[str, list[str]] = defaultdict(list)
        for edge in graph.table(TEMPORAL_EDGES).to_table(list(EDGE_KEY)).to_pylist():
            frame, clip, kind = edge.values()
            if kind == "PART_OF" and frame in frames and clip in clips:
                self._frames_of[clip].append(frame)
        self._keys = {
            row["id"]: f"picture {model.name} {model.dim} {row['checksum']} {row['id']}"
            for row in pictured
            if row["id"] not in self._frames_of
        }
        self._embedded = media.to_table(["id"], filter="embedding IS NOT NULL")["id"].to_pylist()

    def without_source(self) -> list[str]:
        """The nodes that have an embedding, and no payload to make another from."""
        sourced = self._keys.keys() | self._frames_of.keys()
        return [id_ for id_ in self._embedded if id_ not in sourced]

    def lost(self) -> list[str]:
        """After `embed`, the nodes that have an embedding and get no other."""
        return [id_ for id_ in self._embedded if self.vector(id_) is None]

    def embed(self, on_progress: OnProgress) -> None:
        """Add what the cache lacks."""
        ids = [id_ for id_, key in self._keys.items() if key not in self._cache]
        for start in range(0, len(ids), _PICTURES_AT_ONCE):
            on_progress(len(self._keys) - len(ids) + start, len(self._keys))
            batch = ids[start : start + _PICTURES_AT_ONCE]
            vectors = self._embed(self._graph.payloads(batch))
            self._cache.add([self._keys[id_] for id_ in batch], vectors)

    def vector(self, id_: str) -> np.ndarray | None:
        if id_ in self._keys:
            return self._cache[self._keys[id_]]
        frames = [v for v in map(self.vector, self._frames_of.get(id_, ())) if v is not None]
        return clip_vector(frames) if frames else None

    def _embed(self, payloads: Sequence[bytes | None]) -> list[np.ndarray | None]:
        try:
            vectors = np.asarray(self._model.embed_images(payloads))
        except MediaError:
            if len(payloads) == 1:
                return [None]
            return [self._embed([payload])[0] for payload in payloads]
        if vectors.shape != (len(payloads), self._model.dim) or not np.isfinite(vectors).all():
            raise ModelError(
                f"{self._model.name} did not give {self._model.dim} finite numbers for each picture"
            )
        return list(vectors)


class _Texts:
    """The new sentence vectors of one version's text."""

    def __init__(self, graph: GraphReader, model: SentenceModel, cache: VectorCache) -> None:
        self._model, self._cache = model, cache
        stored = graph.table(TEXT_VECTORS).to_table(["node_id", "text"])
        columns = {"node_id": "id", "asset_id": "asset_id", "text": "text"}
        nodes = graph.table(MEDIA).to_table(columns, filter="text != ''")
        self.missing: pa.Table = nodes.filter(pc.invert(pc.is_in(nodes[0], stored["node_id"])))
        self.all = stored["text"].to_pylist() + self.missing["text"].to_pylist()

    def embed(self) -> None:
        """Add what the cache lacks."""
        texts = [text for text in dict.fromkeys(self.all) if self._key(text) not in self._cache]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            self._cache.add([self._key(text) for text in batch], self._model.embed(batch))

    def vectors(self, texts: Sequence[str]) -> list[np.ndarray | None]:
        return [self._cache[self._key(text)] for text in texts]

    def _key(self, text: str) -> str:
        return f"text {self._model.name} {text}"


def reembed(
    graph: GraphStore,
    commit: Callable[[Callable[[Draft], None]], int],
    picture_model: NamedEmbedder | None,
    discard: bool,
    on_progress: OnProgress | None,
) -> ReembedReport:
    """Replace every vector in one commit. With no `picture_model`, only those of text."""
    report, sentence_model = ReembedReport(), SentenceModel()

    def embed(base: GraphReader) -> tuple[_Pictures | None, _Texts]:
        pictures = _Pictures(base, picture_model, cache) if picture_model else None
        if pictures:
            _refuse_loss(pictures.without_source(), discard)
            pictures.embed(on_progress or (lambda done, total: None))
        texts = _Texts(base, sentence_model, cache)
        texts.embed()
        return pictures, texts

    def edit(draft: Draft) -> None:
        pictures, texts = embed(GraphReader(draft.base))
        if picture_model and pictures:
            report.discarded = tuple(pictures.lost())
            _refuse_loss(report.discarded, discard)
            name, dim = picture_model.name, picture_model.dim
            replace_embeddings(draft, name, dim, lambda ids: [*map(pictures.vector, ids)])
            report.embeddings = draft.current.table(MEDIA).count_rows("embedding IS NOT NULL")
        replace_text_vectors(draft, sentence_model.name, texts.vectors, texts.missing)
        report.text_vectors = len(texts.all)

    with vector_cache(graph.uri) as cache:
        graph.refresh()
        for _ in range(_PASSES):
            with suppress(VersionRetiredError):
                embed(graph.snapshot())
            if not graph.refresh():
                break
        report.version = commit(edit)
    return report


def _refuse_loss(ids: Sequence[str], discard: bool) -> None:
    if ids and not discard:
        raise InvalidInputError(
            f"{len(ids):,} node(s), such as {ids[0]!r}, have an embedding and no readable picture "
            "to make another from, so nothing was changed; --discard drops those embeddings, and "
            "--text-only leaves all embeddings as they are"
        )
