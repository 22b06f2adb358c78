"""Many writes, one commit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, Self

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError, StoreError
from lance_mmkg.store.checksums import fragment_files
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import write_rows
from lance_mmkg.store.ids import as_ids
from lance_mmkg.store.model_names import with_models
from lance_mmkg.store.payloads import checksums
from lance_mmkg.store.retention import hand_over
from lance_mmkg.store.rows import Batch, Rows
from lance_mmkg.store.schema import (
    ASSETS,
    ENTITIES,
    MEDIA,
    SEMANTIC_EDGES,
    TABLES,
    TEMPORAL_EDGES,
    TEXT_VECTORS,
    key_columns,
)
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.staged import Staged, prepare
from lance_mmkg.tabular import BadRowError, convert, detached

FLUSH_BYTES = 32 << 20


class Transaction:
    """Writes that become one version, or nothing. Get one from `MediaGraph.transaction`.

    Rows go to disk as they come, and only their keys stay in memory. A `with` block commits
    when it ends without an exception. For one thread at a time.
    """

    version: int
    """The version that the commit made."""

    def __init__(
        self,
        base: Snapshot,
        commit: Callable[[Callable[[Draft], None]], int],
        model: str | None,
        text_model: str | None,
        known_model: str | None,
    ) -> None:
        """`known_model` is the graph's as the caller last saw it. `reembed` may change that."""
        self._known_model = known_model
        self._base = base
        self._commit = commit
        self._staged = Staged(base.record.graph_id, model, text_model)
        self._buffers: dict[str, list[pa.Table]] = defaultdict(list)
        self._buffered_bytes: Counter[str] = Counter()
        self._row_counts: Counter[str] = Counter()
        self._files_in_use = False
        self._open = True
        self._failed = False
        self._locks = ExitStack()
        with base.location.errors("write to"):
            with_models(base, model, text_model)
            self._locks.enter_context(base.location.staging())

    @property
    def text_model(self) -> str | None:
        """The model of the sentence vectors that this transaction takes."""
        return self._staged.text_model

    def append(
        self,
        media: Rows = None,
        temporal_edges: Rows = None,
        semantic_edges: Rows = None,
        entities: Rows = None,
        *,
        assets: Rows = None,
        text_vectors: Rows = None,
    ) -> None:
        """Add rows, as `MediaGraph.append` does. Edges may come before their nodes."""
        given = (media, temporal_edges, semantic_edges, entities, assets, text_vectors)
        self._append(given, borrow=False)

    def commit_rows(self, *given: Rows) -> int:
        """As `append`, with rows for each table in order, and then `commit`. It copies nothing."""
        self._append(given, borrow=True)
        return self.commit()

    def link(
        self, entities: Rows = None, semantic_edges: Rows = None, temporal_edges: Rows = None
    ) -> None:
        """Add the entities (by id) and edges (by ends and type) that the graph lacks."""
        given = {ENTITIES: entities, SEMANTIC_EDGES: semantic_edges, TEMPORAL_EDGES: temporal_edges}
        with self._writing():
            for name, batch in self._batches(given, Counter()).items():
                self._staged.links.setdefault(name, []).append(batch.to_keep())

    def set_text(self, texts: Mapping[Any, str | None]) -> None:
        """Set the text of stored media nodes, by id. Their payloads are not rewritten."""
        ids = as_ids(texts.keys())
        try:
            values = convert([text for _, text in texts.items()], pa.string()).to_pylist()
        except BadRowError as error:
            raise InvalidInputError(f"{MEDIA} id {ids[error.row]!r}: text {error}") from error
        with self._writing():
            self._staged.texts.update(zip(ids, values, strict=True))

    def stage(self) -> Staged:
        """End the transaction uncommitted, for `MediaGraph.commit` in any process."""
        with self._writing():
            self._flush_all()
            hand_over(self._base.location, self._staged.id)
        self._files_in_use = True
        self.abort()
        return self._staged

    def commit(self) -> int:
        """Publish the writes and give the version. If nothing changed, none is made."""

        def edit(draft: Draft) -> None:
            edits = prepare(self._staged, draft)
            self._files_in_use = True
            for table in edits:
                table.apply(draft)

        try:
            with self._writing():
                self._flush_all()
                self.version = self._commit(edit)
        finally:
            self.abort()
        return self.version

    def abort(self) -> None:
        """End the transaction, and delete the files that it wrote in vain."""
        if not self._open:
            return
        self._open = False
        self._buffers.clear()
        # Whatever this misses is left for compact.
        with self._locks, suppress(OSError, ValueError):
            for name, fragments in ({} if self._files_in_use else self._staged.fragments).items():
                for path in fragment_files(fragments):
                    self._base.location.files(name).delete_file(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.abort()
        elif self._open or self._failed:
            self.commit()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self._open:
            raise StoreError(f"this transaction has {'failed' if self._failed else 'ended'}")
        try:
            with self._base.location.errors("write to"):
                yield
        except StoreError:
            # Some rows may be lost, so the rest must not be committed.
            self._failed = True
            self.abort()
            raise

    def _append(self, given: Sequence[Rows], *, borrow: bool) -> None:
        with self._writing():
            batches = self._batches(dict(zip(TABLES, given, strict=True)), self._row_counts)
            if TEXT_VECTORS in batches and self._staged.text_model is None:
                raise InvalidInputError("text_vectors need text_model, the name of their model")
            if MEDIA in batches and batches[MEDIA].rows["embedding"].is_valid().to_numpy().any():
                self._staged.model = self._staged.model or self._known_model
            for name, batch in batches.items():
                self._buffered_bytes[name] += batch.rows.nbytes
                self._row_counts[name] += batch.rows.num_rows
                is_full = self._buffered_bytes[name] >= FLUSH_BYTES
                # Only rows that wait for a later call can meet a change in the caller's memory.
                rows = batch.rows if is_full or borrow else batch.to_keep()
                self._buffers[name].append(_completed(name, rows))
                if is_full:
                    self._flush(name)

    def _batches(self, given: dict[str, Rows], first_rows: Counter[str]) -> dict[str, Batch]:
        batches = {
            name: Batch(rows, name, self._base.table(name).schema, first_rows[name])
            for name, rows in given.items()
            if rows is not None
        }
        return {name: batch for name, batch in batches.items() if batch.rows.num_rows}

    def _flush_all(self) -> None:
        for name in list(self._buffers):
            self._flush(name)

    def _flush(self, name: str) -> None:
        rows = pa.concat_tables(self._buffers.pop(name))
        del self._buffered_bytes[name]
        fragments = write_rows(self._base, name, rows)
        self._staged.fragments.setdefault(name, []).extend(fragments)
        keys = {column: detached(rows[column].combine_chunks()) for column in key_columns(name)}
        self._staged.keys.setdefault(name, []).append(pa.table(keys))
        # Now, so that the commit does not keep other writers waiting for it.
        self._base.location.flush(name, fragment_files(fragments))


def _completed(name: str, rows: pa.Table) -> pa.Table:
    """Rows with the columns that the store fills in."""
    if name == MEDIA:
        column, values = "checksum", checksums(rows["blob_data"])
    elif name == ASSETS:
        column, values = "ingested_at", rows["ingested_at"].fill_null(datetime.now(UTC))
    else:
        return rows
    return rows.set_column(rows.schema.get_field_index(column), rows.field(column), values)
