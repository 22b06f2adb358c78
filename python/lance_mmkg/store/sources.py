"""A version's tables as the query engine reads them, with their numbering and their index files."""

from collections.abc import Mapping
from functools import cached_property

import lance
import pyarrow as pa

from lance_mmkg import _native
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.query.without_paths import SourceWithoutPaths
from lance_mmkg.store.numbering import Numbering, read_numbering
from lance_mmkg.store.read_only import ReadOnlyTable
from lance_mmkg.store.record import FORMAT_VERSION
from lance_mmkg.store.schema import TABLES, missing_columns, schemas
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.stored import Stored
from lance_mmkg.store.tails import scan_tail


class PinnedSource(LanceSource):
    """One table of a version. Lance opens it only when a query needs what no index file holds."""

    def __init__(
        self, snapshot: Snapshot, name: str, numbering: Numbering | None, pinned: Mapping[str, int]
    ) -> None:
        """With no `numbering`, the rows that are left are numbered from 0, for this version."""
        self._snapshot, self._name = snapshot, name
        self._is_numbered = numbering is not None
        self._stored = Stored.of(snapshot.location, snapshot.cache, name, numbering, pinned)

    @property
    def dataset(self) -> lance.LanceDataset:  # type: ignore[override]
        with self._snapshot.location.errors("read"):
            return self._snapshot.table(self._name)

    @cached_property
    def schema(self) -> pa.Schema:
        if self._standard_schema:
            return self._standard_schema
        return pa.schema([*super().schema, *missing_columns(self._name, self.dataset.schema)])

    def scan(self, column: str, start: int, length: int) -> pa.Table:
        if (nulls := self._nulls(column, length)) is not None:
            return nulls
        return scan_tail(self.dataset, self._name, super().scan, column, start, length)

    def take(self, column: str, rows: pa.UInt64Array) -> pa.Table:
        nulls = self._nulls(column, len(rows))
        return super().take(column, rows) if nulls is None else nulls

    def _nulls(self, column: str, length: int) -> pa.Table | None:
        """The values of a built-in column that the table has yet to get."""
        missing = missing_columns(self._name, self.dataset.schema)
        field = next((field for field in missing if field.name == column), None)
        return field and pa.table({column: pa.nulls(length, field.type)})

    @cached_property
    def num_rows(self) -> int:
        return self._snapshot.count_rows(self._name)

    @cached_property
    def _blob_columns(self) -> set[str]:
        return {"blob_data"} if self._standard_schema else super()._blob_columns

    @cached_property
    def _standard_schema(self) -> pa.Schema | None:
        """None if the table has columns of the user's own."""
        record = self._snapshot.record
        standard = schemas(record.embedding_dim)[self._name]
        is_standard = self._name in record.row_counts or self.dataset.schema == standard
        return standard if is_standard else None

    def for_user(self) -> lance.LanceDataset:
        return ReadOnlyTable.of(self.dataset, self._snapshot.location.storage_options)

    def table(self, earlier: tuple[LanceSource, _native.Table] | None = None) -> _native.Table:
        if not earlier or not isinstance(source := earlier[0], PinnedSource):
            return _native.Table(self, None, self._stored)
        record, before = self._snapshot.record, source._snapshot
        if before.record.format_version < FORMAT_VERSION:
            # Such a record does not say what changed, which the fragments may.
            shares = self.extends(source) and not self._stored.deleted
        else:
            shares = before.version <= self._snapshot.version and self._snapshot.follows(before)
        if not (shares and self._is_numbered and source._is_numbered):
            return self.table()
        edited_at = record.edited_at.get(self._name, {})
        edited = [column for column, version in edited_at.items() if version > before.version]
        return _native.Table(self, earlier[1], self._stored, edited)


class _PinnedWithoutPaths(PinnedSource, SourceWithoutPaths):
    pass


def pinned_sources(snapshot: Snapshot, hides_paths: bool) -> dict[str, PinnedSource]:
    """The tables that queries read."""
    source = _PinnedWithoutPaths if hides_paths else PinnedSource
    snapshot.tables([name for name in TABLES if name not in snapshot.record.row_counts])
    pinned = {name: snapshot.record.side_files.get(name, {}) for name in TABLES}
    numberings = {name: read_numbering(snapshot.location, name, pinned[name]) for name in pinned}
    # The index files of edges hold the numbers of nodes.
    if None in numberings.values():
        return {name: source(snapshot, name, None, {}) for name in pinned}
    return {name: source(snapshot, name, numberings[name], pinned[name]) for name in pinned}
