"""One version of a graph, and how to reach the others."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

import lance
import pyarrow as pa

from lance_mmkg.errors import NotFoundError, StoreError
from lance_mmkg.store.keys import KeyIndex, Keys
from lance_mmkg.store.location import Location
from lance_mmkg.store.record import RECORDS, Record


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
        known = (earlier._tables if earlier else {}) | (opened or {})
        self._tables: dict[str, lance.LanceDataset] = {
            name: table for name, table in known.items() if table.version == self.record.pins[name]
        }
        self._keys: dict[str, dict[str, KeyIndex]] = earlier._keys if earlier else defaultdict(dict)

    @classmethod
    def open(cls, location: Location, version: int | None = None) -> "Snapshot":
        """The latest version, or the one given."""
        latest = cls(location, _latest_record(location))
        if version is None:
            return latest
        if not 1 <= version <= latest.version:
            raise NotFoundError(f"there is no version {version}; the latest is {latest.version}")
        records = location.find(RECORDS, version)
        if records is None:
            raise _retired(version)
        return cls(location, records)

    def latest(self) -> "Snapshot":
        """The latest version, sharing what this one has loaded."""
        records = _latest_record(self.location)
        if Record.read(records) == self.record:
            return self
        # What a retired version loaded cannot be shown to belong to the folder's history.
        return Snapshot(self.location, records, self if self._is_kept() else None)

    def follows(self, earlier: "Snapshot") -> bool:
        """Whether a fragment id is known to mean the same rows here as in `earlier`."""
        return self._keys is earlier._keys

    def latest_opened(self) -> "Snapshot":
        """The latest version with every table open, so that its schemas outlast its retirement."""
        while True:
            latest = self.latest()
            with suppress(VersionRetiredError):
                latest.tables(latest.record.pins)
                return latest

    def table(self, name: str) -> lance.LanceDataset:
        return self.tables([name])[name]

    def tables(self, names: Collection[str]) -> dict[str, lance.LanceDataset]:
        """Some tables, by name. Opening them together reads the record again only once."""
        if unopened := [name for name in names if name not in self._tables]:
            pins = self.record.pins
            for name in unopened:
                if name not in pins:
                    raise NotFoundError(f"no table {name!r}; there are {', '.join(pins)}")
            found = {name: self.location.find(name, pins[name]) for name in unopened}
            # A pin is only a number, which another graph in this folder would have too.
            self.raise_if_retired()
            for name, table in found.items():
                if table is None:
                    raise StoreError(f"{self.location.table_uri(name)} has lost a version in use")
                self._tables[name] = table
        return {name: self._tables[name] for name in names}

    def rows(self, table: str, column: str, keys: Keys, columns: Iterable[str] = ()) -> pa.Table:
        """The rows whose `column` holds one of `keys`: that key, their address and `columns`."""
        index = self._keys[table].setdefault(column, KeyIndex(column))
        return index.rows(self.table(table), keys, list(columns))

    def oldest_version(self) -> int:
        return min((ref["version"] for ref in self.records.version_refs()), default=0)

    def raise_if_retired(self) -> None:
        """Raise if `compact` has retired this version, or another graph has taken its place."""
        if not self._is_kept():
            raise _retired(self.version)

    def _is_kept(self) -> bool:
        """Whether this version is still stored. Raises `StoreError` if the graph was replaced."""
        if (stored := self.location.find(RECORDS, self.version)) is not None:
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


def _latest_record(location: Location) -> lance.LanceDataset:
    # More than one try, since a record can be replaced and retired between finding and reading it.
    for _ in range(3):
        if (records := location.find(RECORDS)) is not None:
            return records
    raise StoreError(f"there is no graph at {location.uri}")


def _retired(version: int) -> VersionRetiredError:
    return VersionRetiredError(
        f"version {version} was retired by compact; open the latest version, or refresh()"
    )
