"""Reading a graph: a handle on one version, which moves only when told to."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, Unpack

import lance
import pyarrow as pa

from lance_mmkg.errors import (
    InvalidInputError,
    MmkgError,
    ModelError,
    NotFoundError,
    StoreError,
    UnreadableFileError,
)
from lance_mmkg.query.description import describe_schema
from lance_mmkg.query.lance_source import readable_columns
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.store.info import describe
from lance_mmkg.store.location import REPAIR_HINT, Location, Uri, plain_message
from lance_mmkg.store.model_names import as_recorded, require_model
from lance_mmkg.store.nearest import VectorReader
from lance_mmkg.store.read_only import ReadOnlyTable
from lance_mmkg.store.record import Record
from lance_mmkg.store.resolving import resolve_asset, resolve_entity
from lance_mmkg.store.schema import ASSETS, MEDIA, TEXT_VECTORS, missing_columns
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.sources import pinned_sources

if TYPE_CHECKING:
    import numpy as np

    from lance_mmkg.query import CypherEngine, QueryOptions
    from lance_mmkg.query.engine import Embedder
    from lance_mmkg.query.search_models import SearchModels

T = TypeVar("T")

_PAYLOADS = "UNWIND $ids AS id MATCH (n:Media|Region {id: id}) RETURN id, n.blob_data"


class NamedEmbedder(Protocol):
    """A model that can make a graph's vectors."""

    @property
    def name(self) -> str:
        """What the graph records as its model."""

    @property
    def dim(self) -> int:
        """The length of its vectors."""

    def embed_texts(self, texts: Any, /) -> "np.ndarray":
        """A matrix with a row for each text of a list."""

    def embed_images(self, images: Any, /) -> "np.ndarray":
        """A matrix with a row for each picture file's bytes in a list."""


@dataclass
class _View:
    """A version, and what has been built over it."""

    snapshot: Snapshot
    earlier_engine: "CypherEngine | None" = None
    earlier_vectors: VectorReader | None = None
    engine: "CypherEngine | None" = None
    vectors: VectorReader | None = None
    lock: Lock = field(default_factory=Lock)


class GraphReader:
    """One version of a graph. Safe to share between threads."""

    def __init__(self, snapshot: Snapshot, embedder: NamedEmbedder | None = None) -> None:
        self._location = snapshot.location
        self._embedder = embedder
        self._open_view: _View | None = _View(snapshot)
        self._moving = Lock()
        self._hides_paths = False
        if embedder is not None and snapshot.record.embedding_model is not None:
            require_model(snapshot.record, self._as_recorded(snapshot.record, embedder.name))

    @classmethod
    def open(
        cls,
        uri: Uri,
        version: int | None = None,
        *,
        embedder: NamedEmbedder | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> Self:
        """Open the graph in a folder or at an `s3://` address, at its latest or a past version.

        `embedder` stands in for the recorded model, and must have its name. Raises `StoreError`
        if there is no graph, and `NotFoundError` if the version does not exist or is retired.
        """
        location = Location(uri, storage_options)
        with location.errors("open"):
            return cls(Snapshot.open(location, version), embedder)

    @property
    def uri(self) -> str:
        """The graph's absolute path or address."""
        return self._location.uri

    @property
    def id(self) -> str:
        """What tells this graph from all others but its own copies."""
        return self._view.snapshot.record.graph_id

    @property
    def storage_options(self) -> dict[str, str] | None:
        """The object store settings that it was opened with."""
        return self._location.storage_options

    @property
    def version(self) -> int:
        """The version that reads see."""
        return self._view.snapshot.version

    @property
    def embedding_dim(self) -> int:
        """The length of the media embeddings."""
        return self._view.snapshot.record.embedding_dim

    @property
    def embedding_model(self) -> str | None:
        """The model that made the media embeddings, or None if they were brought."""
        return self._view.snapshot.record.embedding_model

    @property
    def text_model(self) -> str | None:
        """The model that made the sentence vectors, or None if none has been written."""
        return self._view.snapshot.record.text_model

    @property
    def embedder(self) -> NamedEmbedder | None:
        """The model for text and pictures, if the graph has one. It loads on first use."""
        return self._embedder_of(self._view.snapshot.record, self._picture_model)

    def refresh(self) -> bool:
        """Move to the latest version. True if that is a later one."""
        with self._reading() as base:
            return self._move(base.latest())

    def snapshot(self) -> Self:
        """A handle that stays on this version whatever this one does, sharing what is loaded."""
        other = copy(self)
        other._open_view, other._moving = self._view, Lock()
        return other

    def without_local_paths(self) -> Self:
        """A separate handle for remote callers. Its queries read a local `source_url` as null."""
        other = self.snapshot()
        if not self._hides_paths:
            other._open_view, other._hides_paths = _View(self._view.snapshot), True
        return other

    def close(self) -> None:
        """Let go of memory and files. Results already returned stay valid."""
        self._open_view = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"version={self.version}" if self._open_view else "closed"
        return f"{type(self).__name__}({self.uri!r}, {state})"

    @property
    def engine(self) -> "CypherEngine":
        """The query engine over this version."""
        view = self._view
        return view.engine or self._build_engine(view)

    def query(
        self,
        cypher: str,
        params: Mapping[str, Any] | None = None,
        **options: "Unpack[QueryOptions]",
    ) -> pa.Table:
        """Run a Cypher query. Raises `QueryError` if it is refused."""
        view = self._view
        try:
            return (view.engine or self._build_engine(view)).execute(cypher, params, **options)
        except Exception:
            # Entered only on failure, since it would add a twentieth to a lookup.
            with _explaining_reads(view.snapshot):
                raise

    def stream(
        self,
        cypher: str,
        params: Mapping[str, Any] | None = None,
        **options: "Unpack[QueryOptions]",
    ) -> pa.RecordBatchReader:
        """Run a Cypher query, producing its rows a batch at a time."""
        view = self._view
        with _explaining_reads(view.snapshot):
            batches = (view.engine or self._build_engine(view)).stream(cypher, params, **options)

        def explained() -> Iterator[pa.RecordBatch]:
            with _explaining_reads(view.snapshot):
                yield from batches

        return pa.RecordBatchReader.from_batches(batches.schema, explained())

    def explain(self, cypher: str, params: Mapping[str, Any] | None = None, **options: Any) -> str:
        """A query's plan: a line for each step, the last first, with the rows expected of it."""
        with self._explaining():
            return self.engine.explain(cypher, params, **options)

    def profile(
        self,
        cypher: str,
        params: Mapping[str, Any] | None = None,
        **options: "Unpack[QueryOptions]",
    ) -> str:
        """Run a query and give its plan, with the rows and the time that each step took."""
        with self._explaining():
            return self.engine.profile(cypher, params, **options)

    def nearest(self, query: Any, k: int = 10, *, where: str | None = None) -> pa.Table:
        """The `k` media nodes most like a vector, a text or a picture's bytes, best first.

        Approximate once `index` has run, and exact before. With `where`, a Lance SQL filter on
        MediaNodes, it is always exact. `similarity` is the cosine.
        """
        view = self._view
        if isinstance(query, str | bytes):
            embedder: NamedEmbedder | None = self._embedder_of(
                view.snapshot.record, self._picture_model
            )
            if embedder is None:
                raise ModelError("this graph records no model, so search it with a vector")
            embed = embedder.embed_texts if isinstance(query, str) else embedder.embed_images
            query = embed([query])[0]
        with self._reading(view) as base:
            media = base.table(MEDIA)
            if where is not None:
                try:
                    media.scanner(columns=["id"], filter=where).explain_plan()
                except ValueError as error:
                    raise InvalidInputError(f"bad filter: {plain_message(error)}") from error
            if view.vectors is None:
                view.vectors = VectorReader(media, base.record.index, view.earlier_vectors)
                view.earlier_vectors = None
            engine = view.engine or self._build_engine(view)
            return view.vectors.nearest(query, k, where, engine.execute)

    def table(self, name: str) -> lance.LanceDataset:
        """A table as a Lance dataset at this version. Writing through it raises `StoreError`."""
        with self._reading() as base:
            return ReadOnlyTable.of(base.table(name), self.storage_options)

    def payloads(self, ids: Sequence[Id]) -> list[bytes | None]:
        """Copies of media nodes' payloads, in the order of `ids`. None where a node has none.

        Raises `NotFoundError` for an unknown id.
        """
        wanted = as_ids(ids)
        rows = self.query(_PAYLOADS, {"ids": wanted}, memory_limit=sys.maxsize)
        if unknown := set(wanted).difference(rows["id"].to_pylist()):
            raise NotFoundError(f"no media node has the id {min(unknown)!r}")
        return rows["n.blob_data"].to_pylist()

    def assets(self) -> pa.Table:
        """The Assets table."""
        with self._reading() as base:
            assets = base.table(ASSETS)
            return assets.to_table(readable_columns(assets))

    def find_asset(self, content_hash: str) -> str | None:
        """The id of the asset with this content, if there is one."""
        with self._reading() as base:
            found = base.rows(ASSETS, "content_hash", pa.array([content_hash]), ["id"])
        return next(iter(found["id"].to_pylist()), None)

    def resolve_asset(self, id_or_name: Id) -> str:
        """The id of an asset. Raises `NotFoundError`, or `InvalidInputError` for a shared name."""
        with self._reading() as base:
            return resolve_asset(base, id_or_name)

    def resolve_entity(self, id_or_name: Id) -> str:
        """The id of an entity. Raises `NotFoundError`, or `InvalidInputError` for a shared name."""
        with self._reading() as base:
            return resolve_entity(base, id_or_name)

    def schema(self) -> dict[str, Any]:
        """Labels, properties, edge types with their ends, functions and examples, as plain values.

        It is all that a person or a language model needs to write Cypher for this graph.
        """
        held = self.snapshot()
        with held._reading() as base:
            stored = {name: table.schema for name, table in base.tables(base.record.pins).items()}
        columns = {name: [*each, *missing_columns(name, each)] for name, each in stored.items()}
        return describe_schema(base.record.types, columns, held.query)

    def info(self) -> dict[str, Any]:
        """This version's model, size, counts and assets, as plain values."""
        with self._reading() as base:
            return describe(base)

    @property
    def _view(self) -> _View:
        view = self._open_view
        if view is None:
            raise StoreError(f"the graph at {self.uri} is closed")
        return view

    @contextmanager
    def _reading(self, view: _View | None = None) -> Iterator[Snapshot]:
        snapshot = (view or self._view).snapshot
        with self._location.errors("read"), snapshot.explaining_retirement():
            yield snapshot

    def _explaining(self) -> AbstractContextManager[None]:
        """As `_reading`, for work that also runs models or writes the user's own files."""
        return _explaining_reads(self._view.snapshot)

    def _move(self, snapshot: Snapshot, *, keep_loaded: bool = True) -> bool:
        with self._moving:
            view = self._open_view
            if view is None or snapshot.version <= view.snapshot.version:
                return False
            loaded = view.engine or view.earlier_engine, view.vectors or view.earlier_vectors
            keep_loaded = keep_loaded and snapshot.follows(view.snapshot)
            self._open_view = _View(snapshot, *loaded) if keep_loaded else _View(snapshot)
        return True

    def _embedder_of(self, record: Record, named: Callable[[str], T]) -> NamedEmbedder | T | None:
        """The given embedder, unless the graph has since been embedded with another model."""
        if record.embedding_model is None:
            return self._embedder
        given = self._embedder
        if given is not None and self._as_recorded(record, given.name) == record.embedding_model:
            return given
        return named(record.embedding_model)

    @staticmethod
    def _picture_model(name: str | None) -> NamedEmbedder:
        """The model of a name, or the default. A store alone has none."""
        raise ModelError("a GraphStore loads no model; use MediaGraph")

    @classmethod
    def _as_recorded(cls, record: Record, model: str) -> str:
        return as_recorded(record, model, lambda name: cls._picture_model(name).name)

    def _search_models(
        self, snapshot: Snapshot, embedder: "Embedder | None", text_vectors: object
    ) -> "SearchModels | None":
        """What `text_similarity` and `relevance` need, which a store alone lacks."""
        return None

    def _build_engine(self, view: _View) -> "CypherEngine":
        from lance_mmkg.query import media_engine

        with view.lock, self._reading(view) as base:
            if view.engine is None:
                sources = pinned_sources(base, self._hides_paths)
                embedder = self._embedder_of(base.record, partial(_LazyModel, self._picture_model))
                models = self._search_models(base, embedder, sources[TEXT_VECTORS])
                view.engine = media_engine(
                    sources, embedder, view.earlier_engine, types=base.record.types, models=models
                )
                view.earlier_engine = None
        return view.engine


@contextmanager
def _explaining_reads(snapshot: Snapshot) -> Iterator[None]:
    """Report failed reads as `StoreError`, and leave a model's failures as they are."""
    try:
        with snapshot.explaining_retirement():
            yield
    except (OSError, ValueError) as error:
        cause, uri = plain_message(error), snapshot.location.uri
        # Lance has no exception class of its own, but ends each message with a place in its source.
        from_lance = not isinstance(error, MmkgError) and cause != str(error)
        if not (from_lance or isinstance(error, UnreadableFileError)):
            raise
        raise StoreError(f"cannot read the graph at {uri}: {cause}; {REPAIR_HINT}") from error


@dataclass(frozen=True)
class _LazyModel:
    """Even looking a model up can import torch, which a query with vectors must not."""

    load: Callable[[str], NamedEmbedder]
    name: str

    def embed_texts(self, texts: list[str]) -> "np.ndarray":
        return self.load(self.name).embed_texts(texts)

    def embed_images(self, images: list[bytes]) -> "np.ndarray":
        return self.load(self.name).embed_images(images)
