"""The commit protocol: one graph version from changes to several tables.

Lance has no transaction across tables, and rebases a change onto a table's head. So each
change is committed directly on top of the pinned version, which is first restored if a rival or
a dead writer has moved the head. Nothing is visible until the record is published, and of two
writers that start from one record only one can publish the next.
"""

import random
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from uuid import uuid4

import pyarrow as pa
from lance import LanceDataset, LanceOperation
from lance.commit import CommitConflictError

from lance_mmkg.errors import StoreError
from lance_mmkg.store.checksums import fragment_files, fragments_of
from lance_mmkg.store.index_files import write_index_files
from lance_mmkg.store.invalidation import renumber
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import keep_spare, manifest_path, past_unreadable
from lance_mmkg.store.probe import require_safe_store
from lance_mmkg.store.record import FORMAT_VERSION, RECORDS, Record
from lance_mmkg.store.schema import ASSETS, missing_columns, schemas, with_missing_columns
from lance_mmkg.store.sealing import pin_files, seal_fragments, seal_manifest, with_lance_indexes
from lance_mmkg.store.snapshot import Snapshot

GIVE_UP_SECONDS = 600

RIVAL_SECONDS = 3.0
"""How long a rival in an object store gets to publish before its change is undone."""


class Heads:
    """What one commit has learnt, over its attempts, of heads that are not pinned."""

    def __init__(self) -> None:
        self.attempts = 0
        self.own: dict[str, int] = {}
        self._first_seen: dict[tuple[str, int], float] = {}

    def may_be_live(self, name: str, head: int) -> bool:
        """Whether a rival may be about to publish this head."""
        first_seen = self._first_seen.setdefault((name, head), time.monotonic())
        return head != self.own.get(name) and time.monotonic() - first_seen < RIVAL_SECONDS


class Draft:
    """One attempt at the next version. Change tables in the order of `schema.TABLES`."""

    def __init__(self, base: Snapshot, heads: Heads) -> None:
        self.base = base
        self.record = base.record
        self.is_first_attempt = not heads.attempts
        self.writes_index_files = True
        self.has_written = False
        self._id = uuid4().hex
        self._location = base.location
        self._heads = heads
        self._changed: dict[str, LanceDataset] = {}
        self._edited: set[str] = set()
        self._unsealed: set[str] = set()
        self._renumbered: set[str] = set()

    @property
    def current(self) -> Snapshot:
        """The base with the changes so far, for a change that builds on another."""
        if not self._changed:
            return self.base
        # Until it is published, the record lists the files of numbers that have been given up.
        side_files = {} if self._renumbered else self.record.side_files
        return self.base.with_tables(self._changed, side_files)

    def apply(
        self,
        name: str,
        operation: LanceOperation.BaseOperation,
        only_appends: bool = False,
        keeps_numbers: bool = False,
    ) -> None:
        """Commit an operation, made against the current version, to one table.

        With `only_appends`, every row keeps its place, and new fragments carry their checksums.
        With `keeps_numbers`, `invalidation` has been told of all but the rows added at the end.
        """
        if not (only_appends or keeps_numbers):
            self._renumbered.add(name)
        if not only_appends:
            self._edited.add(name)
        self._write(name, lambda head: LanceDataset.commit(head, operation, head.version))

    def change(
        self,
        name: str,
        write: Callable[[LanceDataset], LanceDataset | None],
        *,
        keeps_numbers: bool = False,
    ) -> None:
        """Run `write`, which makes at most one version, in place or as its result."""
        if not keeps_numbers:
            self._renumbered.add(name)
        self._edited.add(name)
        self._write(name, write)

    def add_later_columns(self, name: str, for_values: Collection[str] | None = None) -> None:
        """Give a table the built-in columns that it lacks, unless `for_values` names none of them.

        That writes no data file.
        """
        columns = missing_columns(name, self.current.table(name).schema)
        if any(for_values is None or column.name in for_values for column in columns):
            self.change(name, lambda head: head.add_columns(pa.schema(columns)), keeps_numbers=True)

    def revert(self, name: str, earlier: LanceDataset) -> None:
        """Make a table what it was at another version, even if its pinned one is lost."""
        self.void_addresses()
        self.reseal(name)
        self._keep(name, _restore(self._location, name, earlier))
        # Pins only rise, and a lost one's number must not come to mean other rows.
        while (filler := self._changed[name]).version <= self.base.record.pins[name]:
            self._keep(name, _restore(self._location, name, filler))
            self._location.delete(name, [manifest_path(filler.version)])

    def reseal(self, name: str) -> None:
        """Have the commit give checksums to every file of a table that lacks them."""
        self._unsealed.add(name)

    def void_addresses(self) -> None:
        """Say that a fragment's id, or a row's number, is being given to other rows."""
        self.record = replace(self.record, generation=self.base.record.generation + 1)

    def pinned(self, name: str) -> dict[str, int]:
        """A table's side files, each with its CRC-32."""
        return self.record.side_files.get(name, {})

    def pin_side_files(
        self, name: str, paths: Iterable[str], uploaded: dict[str, int] | None = None
    ) -> None:
        """Make these the table's side files, which `check`, `backup` and `compact` look after.

        They lie in its folder `SIDE_FILES` and never change. No row is lost with one.
        `uploaded` has the CRC-32 of new files that need not be read back.
        """
        known = self.record.side_files
        pinned = pin_files(self._location, name, paths, known.get(name, {}) | (uploaded or {}))
        side_files = {table: files for table, files in (known | {name: pinned}).items() if files}
        self.record = replace(self.record, side_files=side_files)

    def _write(self, name: str, write: Callable[[LanceDataset], LanceDataset | None]) -> None:
        self.has_written = True
        self.reset_head(name)
        table = copy(self.current.table(name))
        start = table.version
        try:
            written = write(table)
        except OSError as error:
            if table.latest_version == start:
                raise
            raise CommitConflictError(str(error)) from error
        table = table if written is None else written
        if table.version > start:
            self._keep(name, table)
        if table.version > start + 1:
            raise CommitConflictError(f"{name} was rebased onto a rival's change")

    def reset_head(self, name: str) -> None:
        """Make a table's head equal to its pin."""
        if name in self._changed:
            return
        pinned = self.base.table(name)
        if (head := pinned.latest_version) == pinned.version:
            return
        # With no lock to queue on, writers could undo each other's changes for ever.
        while self._location.folder is None and self._heads.may_be_live(name, head):
            if self.has_lost_race():
                raise CommitConflictError("a rival published first")
            time.sleep(random.uniform(0.01, 0.05))
        self._keep(name, _restore(self._location, name, pinned))

    def _keep(self, name: str, table: LanceDataset) -> None:
        self._changed[name] = table
        self._heads.own[name] = table.version

    def publish(self) -> Snapshot:
        if not self._changed and self.record == self.base.record:
            return self.base
        if self.record.format_version < FORMAT_VERSION:
            self.add_later_columns(ASSETS)
        for name in self._renumbered:
            renumber(self, name)
        if self.writes_index_files:
            write_index_files(self)
        operation = LanceOperation.Overwrite(self._sealed_record().as_schema(), [])
        records = LanceDataset.commit(self.base.records, operation, self.base.version)
        return Snapshot(self._location, records, self.base, self._changed)

    def _sealed_record(self) -> Record:
        """Give checksums to the files that lack them, which in format 1 is all of them."""
        if self.record.format_version < FORMAT_VERSION:
            self._unsealed.update(self.record.pins)
        edited = self._edited | self._unsealed
        tables = self.current.tables({*edited, *self._changed})
        for name in edited:
            sealed = [] if name in self._unsealed else fragments_of(self.base.table(name))
            seal_fragments(self._location, name, tables[name], set(fragment_files(sealed)))
            pinned = self.pinned(name)
            self.pin_side_files(
                name, with_lance_indexes(self._location, name, tables[name], pinned)
            )
        pins = {name: table.version for name, table in tables.items()}
        manifests = {name: seal_manifest(self._location, name, tables[name]) for name in tables}
        counts = {name: n for name, n in self.record.row_counts.items() if name not in tables}
        standard = schemas(self.record.embedding_dim)
        counts |= {
            n: table.count_rows()
            for n, table in tables.items()
            if with_missing_columns(n, table.schema) == standard[n]
        }
        return replace(
            self.record,
            commit_id=self._id,
            format_version=FORMAT_VERSION,
            pins=self.record.pins | pins,
            manifests=self.record.manifests | manifests,
            row_counts=counts,
        )

    def has_lost_race(self) -> bool:
        return self.base.records.latest_version != self.base.version

    def find_published(self) -> Snapshot | None:
        """This attempt's version, if it was published though the answer was lost."""
        records = self._location.find(RECORDS, self.base.version + 1)
        if records is None or Record.read(records).commit_id != self._id:
            return None
        return Snapshot(self._location, records, self.base, self._changed)


def commit(start: Snapshot, edit: Callable[[Draft], None]) -> Snapshot:
    """Apply `edit` to the latest version and publish it, again if a rival gets there first."""
    heads = Heads()
    require_safe_store(start)
    with start.location.committing():
        deadline = time.monotonic() + GIVE_UP_SECONDS
        try:
            while True:
                start = start.latest(mend=True)
                if published := _attempt(Draft(start, heads), edit):
                    _make_durable(published, start)
                    return published
                heads.attempts += 1
                if time.monotonic() > deadline:
                    raise StoreError(f"other writers kept the graph busy for {GIVE_UP_SECONDS} s")
                time.sleep(random.uniform(0, 0.05))
        except BaseException:
            _undo(start, heads)
            raise


def _attempt(draft: Draft, edit: Callable[[Draft], None]) -> Snapshot | None:
    try:
        edit(draft)
        return draft.publish()
    except (OSError, StoreError) as error:
        if not isinstance(error, CommitConflictError) and not draft.has_lost_race():
            raise
        return draft.find_published()


def _make_durable(published: Snapshot, base: Snapshot) -> None:
    """Flush a new record, and only then copy it: a spare shows that it was acknowledged."""
    location, record = published.location, published.record
    location.flush(RECORDS, [manifest_path(published.version)])
    for name, crc in record.manifests.items():
        if crc != base.record.manifests.get(name):
            keep_spare(location, name, record.pins[name])
    if published is not base:
        keep_spare(location, RECORDS, published.version)


def _restore(location: Location, name: str, pinned: LanceDataset) -> LanceDataset:
    restored = copy(pinned)
    past_unreadable(location, name, pinned.version, restored.restore)
    return restored


def _undo(start: Snapshot, heads: Heads) -> None:
    """Take a failed commit's rows off the heads, which plain Lance readers see."""
    with suppress(OSError, ValueError, StoreError):
        for name, version in heads.own.items():
            pinned = start.latest().table(name)
            if pinned.version < version == pinned.latest_version:
                _restore(start.location, name, pinned)
