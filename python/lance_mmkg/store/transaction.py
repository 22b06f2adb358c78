"""Many writes, one commit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import reduce
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, StoreError
from lance_mmkg.store.additions import Additions
from lance_mmkg.store.checksums import fragment_files
from lance_mmkg.store.columns import ColumnDrop, Columns
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.declaring import Declaration
from lance_mmkg.store.edits import write_rows
from lance_mmkg.store.entity_merge import EntityMerge
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.store.model_names import with_models
from lance_mmkg.store.payloads import checksums
from lance_mmkg.store.removal import Deletion, Unlinking
from lance_mmkg.store.retention import hand_over
from lance_mmkg.store.rows import Batch, Changes, EdgeKeys, Rows
from lance_mmkg.store.schema import (
    ASSETS,
    ENTITIES,
    MEDIA,
    NODE_TABLES,
    SEMANTIC_EDGES,
    TABLES,
    TEMPORAL_EDGES,
    TEXT_VECTORS,
    missing_columns,
    typed_key_columns,
    with_missing_columns,
)
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.staged import Staged, Step
from lance_mmkg.store.updates import Update
from lance_mmkg.tabular import BadRowError, convert, detached

FLUSH_BYTES = 32 << 20


class Transaction:
    """Writes that become one version, or nothing. Get one from `MediaGraph.transaction`.

    Rows go to disk as they come, and only their keys stay in memory. A `with` block commits
    when it ends without an exception. Each edit sees what the calls before it did, and is checked
    against the graph at the commit. For one thread at a time.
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
        self._types = base.record.types
        self._schemas: dict[str, pa.Schema] = {}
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
                self._additions.links.setdefault(name, []).append(batch.to_keep())

    def set_text(self, texts: Mapping[Any, str | None]) -> None:
        """Set the text of stored media nodes, by id. Their payloads are not rewritten."""
        ids = as_ids(texts.keys())
        try:
            values = convert([text for _, text in texts.items()], pa.string()).to_pylist()
        except BadRowError as error:
            raise InvalidInputError(f"{MEDIA} id {ids[error.row]!r}: text {error}") from error
        with self._writing():
            self._additions.texts.update(zip(ids, values, strict=True))

    def add_types(
        self,
        entities: Iterable[str] | None = None,
        edges: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """As `MediaGraph.add_types`. The rows that follow may have the new types."""
        declaration = Declaration.read(entities, edges)
        self._types = declaration.added_to(self._types)
        self._add(declaration)

    def update(self, table: str, rows: Rows) -> None:
        """As `MediaGraph.update`."""
        if table == TEXT_VECTORS:
            raise InvalidInputError(f"{table} cannot be updated; a new vector replaces the old one")
        changes = Changes(rows, table, self._schema(table), self._types)
        if not changes.rows.num_rows:
            return
        self._note_embeddings(table, changes.rows)
        if not isinstance(step := self._last_step(), Update) or step.table != table:
            self._add(step := Update(table))
        step.add(changes.to_keep(), changes.given)

    def unlink(self, edges: Rows) -> None:
        """As `MediaGraph.unlink`."""
        if not (keys := EdgeKeys(edges, self._types)).rows.num_rows:
            return
        if not isinstance(step := self._last_step(), Unlinking):
            self._add(step := Unlinking([]))
        step.edges.append(keys.to_keep())

    def delete(self, node_ids: Id | Iterable[Id], *, table: str | None = None) -> None:
        """As `MediaGraph.delete`."""
        if table not in (None, *NODE_TABLES):
            raise InvalidInputError(f"nodes lie in {', '.join(NODE_TABLES)}, not in {table!r}")
        ids = as_ids(list(node_ids) if isinstance(node_ids, Set) else node_ids)
        if not isinstance(step := self._last_step(), Deletion) or step.table != table:
            self._add(step := Deletion([], table))
        step.ids += ids

    def merge(self, entity_id: Id, *others: Id) -> None:
        """As `MediaGraph.merge`."""
        kept, *absorbed = dict.fromkeys(as_ids([entity_id, *others]))
        if not absorbed:
            raise InvalidInputError("a merge needs the ids of two or more different entities")
        self._add(EntityMerge(kept, tuple(absorbed)))

    def drop_columns(self, table: str, *names: str) -> None:
        """As `MediaGraph.drop_columns`."""
        if not all(isinstance(name, str) for name in names):
            raise InvalidInputError("give each column's name as an argument of its own")
        drop = ColumnDrop(table, tuple(dict.fromkeys(names)))
        left = drop.left_of(self._schema(table))
        if names:
            self._add(drop)
            self._schemas[table] = left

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
            try:
                self._staged.apply(draft)
            finally:
                self._files_in_use |= draft.has_written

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
            for step in [] if self._files_in_use else self._staged.additions:
                for name, fragments in step.fragments.items():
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

    def _add(self, step: Step) -> None:
        with self._writing():
            self._flush_all()
            self._staged.steps.append(step)

    def _last_step(self) -> Step | None:
        """The step that a call of its own kind joins, so that many such calls cost as one does."""
        with self._writing():
            self._flush_all()
            return next(reversed(self._staged.steps), None)

    @property
    def _additions(self) -> Additions:
        steps = self._staged.steps
        if not isinstance(step := next(reversed(steps), None), Additions):
            steps.append(step := Additions())
        return step

    def _schema(self, name: str) -> pa.Schema:
        """A table's columns, as the calls so far leave them."""
        if name not in self._schemas:
            self._schemas[name] = with_missing_columns(name, self._base.table(name).schema)
        return self._schemas[name]

    def _note_embeddings(self, name: str, rows: pa.Table) -> None:
        """Vectors with no model named are taken to be of the one that the caller last saw."""
        has_column = name == MEDIA and "embedding" in rows.column_names
        if has_column and rows["embedding"].null_count < rows.num_rows:
            self._staged.model = self._staged.model or self._known_model

    def _append(self, given: Sequence[Rows], *, borrow: bool) -> None:
        with self._writing():
            batches = self._batches(dict(zip(TABLES, given, strict=True)), self._row_counts)
            if TEXT_VECTORS in batches and self._staged.text_model is None:
                raise InvalidInputError("text_vectors need text_model, the name of their model")
            for name, batch in batches.items():
                self._note_embeddings(name, batch.rows)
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
            name: Batch(rows, name, self._schema(name), first_rows[name], self._types)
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
        additions, table = self._additions, self._base.table(name)
        missing = [field.name for field in missing_columns(name, table.schema)]
        if late := [column for column in missing if rows[column].null_count < rows.num_rows]:
            update = additions.late_values.setdefault(name, Update(name))
            has_value = reduce(pc.or_, (rows[column].is_valid() for column in late))
            values = rows.select(["id", *late]).filter(has_value)
            update.add(_copied(values, values.column_names), dict.fromkeys(late))
        fragments = write_rows(self._base, name, rows.drop_columns(missing))
        additions.fragments.setdefault(name, []).extend(fragments)
        additions.columns[name] = Columns.of(table)
        additions.keys.setdefault(name, []).append(_copied(rows, typed_key_columns(name)))
        # Now, so that the commit does not keep other writers waiting for it.
        self._base.location.flush(name, fragment_files(fragments))


def _copied(rows: pa.Table, columns: list[str]) -> pa.Table:
    return pa.table({column: detached(rows[column].combine_chunks()) for column in columns})


def _completed(name: str, rows: pa.Table) -> pa.Table:
    """Rows with the columns that the store fills in."""
    if name == MEDIA:
        column, values = "checksum", checksums(rows["blob_data"])
    elif name == ASSETS:
        column, values = "ingested_at", rows["ingested_at"].fill_null(datetime.now(UTC))
    else:
        return rows
    return rows.set_column(rows.schema.get_field_index(column), rows.field(column), values)
