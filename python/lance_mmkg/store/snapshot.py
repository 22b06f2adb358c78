"""One version of a graph, and how to reach the others."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace

import lance
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import NotFoundError, StoreError
from lance_mmkg.store.checksums import DamageError
from lance_mmkg.store.history import find_record, latest_record
from lance_mmkg.store.index_cache import IndexCache
from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.location import Location, plain_message, reading_damaged
from lance_mmkg.store.lookup import KeyTable, find_offsets
from lance_mmkg.store.manifests import manifest_path, stored_versions
from lance_mmkg.store.record import RECORDS, Record
from lance_mmkg.store.schema import MEDIA


class VersionRetiredError(StoreError, NotFoundError):
    """`compact` has removed the version."""


class Snapshot:
    """A record and the tables that it pins, each opened on first use. It never changes."""

    def __init__(
        self,
        location: Location,
        records: lance.LanceDataset,
        earlier: "Snapshot | None" = None,
        opened: dict[str, lance.LanceDataset] | None = None,
    ) -> None:
        self.location = location
        self.records = records
        self.version: int = records.version
        self.record = Record.read(records)
        self.cache = None if location.folder else IndexCache(location, self.record.graph_id)
        self._drop_replaced_copies()
        known = (earlier._tables if earlier else {}) | (opened or {})
        self._tables: dict[str, lance.LanceDataset] = {
            name: table for name, table in known.items() if table.version == self.record.pins[name]
        }
        self.key_tables: dict[str, KeyTable] = dict(earlier.key_tables) if earlier else {}
        self._lineage = object()
        if earlier and earlier.record.generation == self.record.generation:
            self._lineage = earlier._lineage

    @classmethod
    def open(cls, location: Location, version: int | None = None) -> "Snapshot":
        """The latest version, or the one given."""
        if version is None:
            return cls(location, _latest_record(location))
        # An earlier version opens whatever has become of the latest.
        if 1 <= version < 2**63 and (records := find_record(location, version)) is not None:
            return cls(location, records)
        latest = _latest_record(location).version
        if not 1 <= version <= latest:
            raise NotFoundError(f"there is no version {version}; the latest is {latest}")
        raise _retired(version)

    def latest(self, *, mend: bool = False) -> "Snapshot":
        """The latest version, sharing what this one has loaded. See `latest_record` for `mend`."""
        records = _latest_record(self.location, mend)
        if Record.read(records) == self.record and records.uri == self.records.uri:
            self._drop_replaced_copies()
            return self
        # What a retired version loaded cannot be shown to belong to the folder's history.
        return Snapshot(self.location, records, self if self._is_kept() else None)

    def follows(self, earlier: "Snapshot") -> bool:
        """Whether a fragment id is known to mean the same rows here as in `earlier`."""
        return self._lineage is earlier._lineage

    def with_tables(
        self, changed: dict[str, lance.LanceDataset], side_files: dict[str, dict[str, int]]
    ) -> "Snapshot":
        """This version as it would be with other versions of some tables, and their side files."""
        other = copy(self)
        other._tables, other._lineage = self._tables | changed, object()
        counts = {name: n for name, n in self.record.row_counts.items() if name not in changed}
        other.record = replace(self.record, row_counts=counts, side_files=side_files)
        return other

    def in_copy(self, target: Location) -> "Snapshot":
        """This version as another place holds its tables, before that place has its record."""
        other = Snapshot(target, self.records)
        other._tables = {name: other._open(name) for name in self.record.pins}
        return other

    def latest_opened(self) -> "Snapshot":
        """The latest version with every table open, so that its schemas outlast its retirement."""
        while True:
            latest = self.latest()
            with suppress(VersionRetiredError):
                latest.tables(latest.record.pins)
                return latest

    def table(self, name: str) -> lance.LanceDataset:
        return self.tables([name])[name]

    def count_rows(self, name: str) -> int:
        counts = self.record.row_counts
        return counts[name] if name in counts else self.table(name).count_rows()

    def tables(self, names: Collection[str]) -> dict[str, lance.LanceDataset]:
        """Some tables, by name. Opening them together reads the record again only once."""
        if unopened := [name for name in names if name not in self._tables]:
            pins = self.record.pins
            for name in unopened:
                if name not in pins:
                    raise NotFoundError(f"no table {name!r}; there are {', '.join(pins)}")
            try:
                found = {name: self._open(name) for name in unopened}
            finally:
                # A pin is only a number, which another graph in this folder would have too.
                self.raise_if_retired()
            self._tables.update(found)
        return {name: self._tables[name] for name in names}

    def verify_manifest(self, name: str) -> None:
        """Raise `DamageError` unless a table's pinned manifest is stored as it was written."""
        path = manifest_path(self.record.pins[name])
        try:
            crc = zlib.crc32(self.location.read(name, path))
        except FileNotFoundError:
            raise DamageError(f"{name}: {path} is missing") from None
        if crc != self.record.manifests.get(name, crc):
            raise DamageError(f"{name}: {path} has changed since it was written")

    def _open(self, name: str) -> lance.LanceDataset:
        # An object store guards its own bytes, and the request would slow each first query.
        if self.location.folder:
            self.verify_manifest(name)
        version = self.record.pins[name]
        try:
            with reading_damaged():
                return self.location.open(name, version)
        except OSError as error:
            self.verify_manifest(name)
            if name in self.record.manifests:
                raise
            cause = plain_message(error)
            raise DamageError(f"{name}: cannot read {manifest_path(version)}: {cause}") from error

    def rows(self, table: str, column: str, keys: Keys, columns: Iterable[str] = ()) -> pa.Table:
        """The rows whose `column` holds one of `keys`: that key, their address and `columns`."""
        keys = pc.unique(keys).drop_null().cast(pa.string())
        columns, dataset = list(dict.fromkeys([column, *columns])), self.table(table)
        if len(keys) and (offsets := find_offsets(self, table, column, keys)):
            return dataset.take(offsets, [*columns, ADDRESS])
        fields = [*map(dataset.schema.field, columns), (ADDRESS, pa.uint64())]
        return pa.Table.from_batches([], pa.schema(fields))

    def oldest_version(self) -> int:
        return min([self.version, *stored_versions(self.location, RECORDS)])

    def raise_if_retired(self) -> None:
        """Raise if `compact` has retired this version, or another graph has taken its place."""
        if not self._is_kept():
            raise _retired(self.version)

    def _drop_replaced_copies(self) -> None:
        if self.cache:
            self.cache.drop_replaced(self.record, self.version)

    def _is_kept(self) -> bool:
        """Whether this version is still stored. Raises `StoreError` if the graph was replaced."""
        if (stored := find_record(self.location, self.version)) is not None:
            # A copy that went its own way has the same graph id, but other commit ids.
            if Record.read(stored).commit_id == self.record.commit_id:
                return True
        else:
            latest = _latest_record(self.location)
            if (
                latest.version > self.version
                and Record.read(latest).graph_id == self.record.graph_id
            ):
                return False
        raise StoreError(f"the graph at {self.location.uri} was replaced by another; open it again")

    @contextmanager
    def explaining_retirement(self) -> Iterator[None]:
        """Report a missing file as this version's retirement, if it has been retired."""
        try:
            yield
        except (OSError, ValueError) as error:
            if re.search("not found|no such file", str(error), re.IGNORECASE):
                self.raise_if_retired()
            raise


def _latest_record(location: Location, mend: bool = False) -> lance.LanceDataset:
    if (records := latest_record(location, mend=mend)) is not None:
        return records
    if location.files(MEDIA).list("data"):
        raise StoreError(
            f"{location.uri} holds a graph's tables but not its {RECORDS}.lance folder; if it is a "
            "copy, the copy is unfinished"
        )
    raise StoreError(f"there is no graph at {location.uri}")


def _retired(version: int) -> VersionRetiredError:
    return VersionRetiredError(
        f"version {version} was retired by compact; open the latest version, or refresh()"
    )
