"""Writing and maintaining a graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from numbers import Integral
from typing import Self, TypeVar

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError, ModelError, StoreError
from lance_mmkg.store.backup import back_up
from lance_mmkg.store.check import CheckReport, check_graph
from lance_mmkg.store.columns import add_columns, blocking_columns, drop_blocking_columns
from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.compaction import CompactReport, compact
from lance_mmkg.store.creation import create_graph
from lance_mmkg.store.ids import Id
from lance_mmkg.store.indexing import refresh_index
from lance_mmkg.store.inspection import Inspector, Verifier
from lance_mmkg.store.location import Location, Uri
from lance_mmkg.store.model_names import with_models
from lance_mmkg.store.probe import require_safe_store
from lance_mmkg.store.reader import GraphReader, NamedEmbedder
from lance_mmkg.store.removal import remove_assets
from lance_mmkg.store.repair import repair_graph
from lance_mmkg.store.restore import restore
from lance_mmkg.store.retention import take_over
from lance_mmkg.store.rows import Rows
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.staged import Staged
from lance_mmkg.store.transaction import Transaction

DEFAULT_KEEP = timedelta(days=7)
MAX_EMBEDDING_DIM = 65_536

T = TypeVar("T", bound=Transaction)


class GraphStore(GraphReader):
    """A graph that can be written. Each write goes on top of the latest version, and moves there.

    Any number of threads and processes may write at once. A write is stored whole or not at all.
    """

    @classmethod
    def create(
        cls,
        uri: Uri,
        embedding_dim: int | None = None,
        *,
        model: str | None = None,
        embedder: NamedEmbedder | None = None,
        storage_options: Mapping[str, str] | None = None,
        exist_ok: bool = False,
    ) -> Self:
        """Make an empty graph for the vectors of an open_clip `model`, by default SigLIP 2.

        Give `embedding_dim` to bring your own vectors (`model` is then only their label), or
        `embedder` to bring your own model. With `exist_ok` a graph that is there is opened,
        provided that it fits what was given.
        """
        if embedder is not None:
            model, embedding_dim = embedder.name, embedder.dim
        name: str | None
        if embedding_dim is None:
            described = cls._picture_model(model)
            name, dim = described.name, described.dim
        elif isinstance(embedding_dim, Integral) and 1 <= embedding_dim <= MAX_EMBEDDING_DIM:
            name, dim = model, int(embedding_dim)
        else:
            raise InvalidInputError(
                f"embedding_dim must be from 1 to {MAX_EMBEDDING_DIM:,}, not {embedding_dim!r}"
            )
        location = Location(uri, storage_options)
        with location.errors("create"):
            if not create_graph(location, dim, name) and not exist_ok:
                raise StoreError(f"there is already a graph at {location.uri}; open it instead")
            snapshot = Snapshot.open(location)
            with_models(snapshot, model and cls._as_recorded(snapshot.record, model))
        stored_dim = snapshot.record.embedding_dim
        if (model or embedding_dim) and stored_dim != dim:
            raise ModelError(f"this graph's vectors have {stored_dim} dimensions, not {dim}")
        return cls(snapshot, embedder)

    def append(
        self,
        media: Rows = None,
        temporal_edges: Rows = None,
        semantic_edges: Rows = None,
        entities: Rows = None,
        *,
        assets: Rows = None,
        text_vectors: Rows = None,
        model: str | None = None,
        text_model: str | None = None,
    ) -> int:
        """Add rows to any of the tables in one commit, and give the new version.

        Rows are Arrow tables, data frames, dicts of columns or lists of dicts. A repeated id, an
        edge with no end, a wrong dimension or `end_time < start_time` raises `InvalidInputError`
        naming the row. `model` says what made the embeddings: `ModelError` if not the graph's.
        """
        with self.transaction(model=model, text_model=text_model) as transaction:
            return transaction.commit_rows(
                media, temporal_edges, semantic_edges, entities, assets, text_vectors
            )

    def transaction(
        self, *, model: str | None = None, text_model: str | None = None
    ) -> Transaction:
        """Start a write of any size, in bounded memory, that ends in one commit."""
        return self._begin(Transaction, model, text_model)

    def commit(self, staged: Staged) -> int:
        """Commit what `Transaction.stage` gave, in this process or another."""
        try:
            return self._commit(staged.apply)
        finally:
            take_over(self._location, staged.id)

    def add_columns(self, table: str, *fields: pa.Field) -> int:
        """Add your own columns to a table. Existing rows hold null, as do rows that omit them."""
        return self._commit(lambda draft: add_columns(draft, table, fields))

    def drop_columns(self, table: str, *names: str) -> int:
        """Drop columns of your own. Their values stay on disk until `compact`."""
        with self.transaction() as transaction:
            transaction.drop_columns(table, *names)
        return transaction.version

    def add_types(
        self,
        entities: Iterable[str] | None = None,
        edges: Mapping[str, Sequence[str]] | None = None,
    ) -> int:
        """Declare entity types, and edge types with the labels of their source and their target.

        The entity type `TV_SHOW` has the label `TvShow`. Edges of a declared type are given as
        `semantic_edges`, whatever they join. Declaring a type again changes nothing.
        """
        with self.transaction() as transaction:
            transaction.add_types(entities, edges)
        return transaction.version

    def update(self, table: str, rows: Rows) -> int:
        """Set the given columns of stored rows: nodes by `id`, and edges by their ends and type.

        A dict leaves the columns that it omits as they are, and `None` clears one. Raises
        `NotFoundError` for a row that is not stored. A payload cannot be updated.
        """
        with self.transaction() as transaction:
            transaction.update(table, rows)
        return transaction.version

    def unlink(self, edges: Rows) -> int:
        """Delete edges, given by their ends and type. Raises `NotFoundError` if one is absent."""
        with self.transaction() as transaction:
            transaction.unlink(edges)
        return transaction.version

    def delete(self, node_ids: Id | Iterable[Id], *, table: str | None = None) -> int:
        """Delete media nodes, entities or assets, with their edges. An asset takes its media along.

        Name the `table` where nodes of different tables share an id. Raises `NotFoundError` for an
        unknown id. `compact` frees the bytes.
        """
        with self.transaction() as transaction:
            transaction.delete(node_ids, table=table)
        return transaction.version

    def merge(self, entity_id: Id, *others: Id) -> int:
        """Make entities of one type into the first, which keeps every edge.

        It takes the others' values for the columns in which it has none. Edges that come to
        repeat each other become one.
        """
        with self.transaction() as transaction:
            transaction.merge(entity_id, *others)
        return transaction.version

    def remove(self, *assets: Id) -> int:
        """Remove assets, by id or name, with their nodes and edges. `compact` frees the bytes."""
        return self._commit(lambda draft: remove_assets(draft, assets))

    def compact(self, keep: timedelta = DEFAULT_KEEP) -> CompactReport:
        """Merge small files, refresh the index, and retire versions replaced over `keep` ago.

        A reader of a retired version gets `VersionRetiredError`.
        """
        if not isinstance(keep, timedelta) or keep < timedelta(0):
            raise InvalidInputError(f"keep must be a timedelta of zero or more, not {keep!r}")
        with self._location.errors("compact"), self._location.maintaining():
            # What was loaded maps the old files, which would keep their space in use.
            release = partial(self._move, keep_loaded=False)
            return compact(self._writable(self._view.snapshot), keep, release)

    def check(self, *, decode: bool = False, repair: bool = False) -> CheckReport:
        """Read everything: files must match their checksums, ids be unique and edges have ends.

        With `decode`, each payload must also decode as a picture, video or sound. With `repair`,
        the latest version is checked and, if damaged, followed by a whole one. The report's
        `lost` then says what could not be brought back.
        """
        verify = self._payload_verifier() if decode else None
        if not repair:
            with self._reading() as base:
                return check_graph(base, Inspector(base.location, verify))
        with self._location.errors("repair"), self._location.maintaining():
            snapshot, report = repair_graph(self._view.snapshot, verify)
        self._move(snapshot)
        return report

    def backup(self, uri: Uri, *, storage_options: Mapping[str, str] | None = None) -> int:
        """Copy this version to a new folder or address, as a graph of its own. Give its number.

        Others may write and compact meanwhile. If the version has been retired, the latest is
        copied. `storage_options` are those of the copy, by default the graph's own.
        """
        target = Location(uri, storage_options or self.storage_options)
        with self._location.errors("back up"):
            return back_up(self._view.snapshot, target)

    def restore(self, version: int) -> int:
        """Make a new version with the contents of an earlier one, and give its number."""
        if isinstance(version, bool) or not isinstance(version, Integral):
            raise InvalidInputError(f"a version is a whole number, not {version!r}")
        return self._commit(lambda draft: restore(draft, int(version)))

    def index(self, *, retrain: bool = False) -> int:
        """Build or refresh the vector index that `nearest` uses, and give the new version."""
        with self._location.errors("index"), self._location.maintaining():
            snapshot = refresh_index(self._view.snapshot, retrain)
        self._move(snapshot)
        return snapshot.version

    def _begin(self, kind: type[T], model: str | None, text_model: str | None) -> T:
        with self._reading() as base:
            require_safe_store(base)
            latest, names = self._writable(base), (model, base.record.embedding_model)
            model, known = (name and self._as_recorded(latest.record, name) for name in names)
            return kind(latest, self._commit, model, text_model, known)

    @staticmethod
    def _payload_verifier() -> Verifier:
        """What decodes payloads for `check`. A store alone has no decoder."""
        raise InvalidInputError("a GraphStore decodes no payload; use MediaGraph")

    def _writable(self, base: Snapshot) -> Snapshot:
        """The latest version, rid of any column that would stop a write."""
        latest = base.latest_opened()
        if not blocking_columns(latest):
            return latest
        self._commit(drop_blocking_columns)
        return latest.latest_opened()

    def _commit(self, edit: Callable[[Draft], None]) -> int:
        with self._location.errors("write to"):
            snapshot = commit(self._view.snapshot, edit)
        self._move(snapshot)
        return snapshot.version
