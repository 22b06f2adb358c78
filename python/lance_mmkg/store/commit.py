"""The commit protocol: one graph version from changes to several tables.

Lance has no transaction across tables, and rebases a change onto a table's head. So each
change is committed directly on top of the pinned version, which is first restored if a rival or
a dead writer has moved the head. Nothing is visible until the record is published, and of two
writers that start from one record only one can publish the next.
"""

import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from uuid import uuid4

from lance import FragmentMetadata, LanceDataset, LanceOperation
from lance.commit import CommitConflictError

from lance_mmkg.errors import StoreError
from lance_mmkg.store.record import RECORDS, Record
from lance_mmkg.store.snapshot import Snapshot

GIVE_UP_SECONDS = 600

RIVAL_SECONDS = 3.0
"""How long a rival in an object store gets to publish before its change is undone."""


def fragment_files(fragments: Iterable[FragmentMetadata]) -> list[str]:
    """The paths, inside their table, of the fragments' data and deletion files."""
    paths = []
    for fragment in fragments:
        paths += [f"data/{file.path}" for file in fragment.files]
        if fragment.deletion_file and (path := fragment.deletion_file.path(fragment.id)):
            paths.append(path)
    return paths


def tag_name(version: int) -> str:
    return f"pinned-{version}"


class Heads:
    """What one commit has learnt, over its attempts, of heads that are not pinned."""

    def __init__(self) -> None:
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
        self._id = uuid4().hex
        self._location = base.location
        self._heads = heads
        self._changed: dict[str, LanceDataset] = {}

    def apply(self, name: str, operation: LanceOperation.BaseOperation) -> None:
        """Commit an operation, made against the pinned version, to one table."""
        self.change(name, lambda head: LanceDataset.commit(head, operation, head.version))

    def change(self, name: str, write: Callable[[LanceDataset], LanceDataset | None]) -> None:
        """Run `write`, which makes at most one version, in place or as its result."""
        self.reset_head(name)
        table = copy(self._changed.get(name, self.base.table(name)))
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
        pinned = self.base.table(name)
        if name in self._changed or (head := pinned.latest_version) == pinned.version:
            return
        # With no lock to queue on, writers could undo each other's changes for ever.
        while self._location.folder is None and self._heads.may_be_live(name, head):
            if self.outrun():
                raise CommitConflictError("a rival published first")
            time.sleep(random.uniform(0.01, 0.05))
        self._keep(name, _restore(pinned))

    def _keep(self, name: str, table: LanceDataset) -> None:
        self._changed[name] = table
        self._heads.own[name] = table.version

    def publish(self) -> Snapshot:
        if not self._changed and self.record == self.base.record:
            return self.base
        for name, table in self._changed.items():
            self._location.flush_manifest(name, table.version)
            # Lance's own cleanup spares tagged versions, whoever runs it.
            table.tags.create(tag_name(table.version), table.version)
        pins = self.record.pins | {name: table.version for name, table in self._changed.items()}
        record = replace(self.record, pins=pins, commit_id=self._id)
        operation = LanceOperation.Overwrite(record.as_schema(), [])
        records = LanceDataset.commit(self.base.records, operation, self.base.version)
        return Snapshot(self._location, records, self.base, self._changed)

    def outrun(self) -> bool:
        return self.base.records.latest_version != self.base.version

    def landed(self) -> Snapshot | None:
        """This attempt's version, if it was published though the answer was lost."""
        records = self._location.find(RECORDS, self.base.version + 1)
        if records is None or Record.read(records).commit_id != self._id:
            return None
        return Snapshot(self._location, records, self.base, self._changed)


def commit(start: Snapshot, edit: Callable[[Draft], None]) -> Snapshot:
    """Apply `edit` to the latest version and publish it, again if a rival gets there first."""
    heads = Heads()
    with start.location.committing():
        deadline = time.monotonic() + GIVE_UP_SECONDS
        try:
            while True:
                start = start.latest()
                if published := _attempt(Draft(start, heads), edit):
                    start.location.flush_manifest(RECORDS, published.version)
                    return published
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
        if not isinstance(error, CommitConflictError) and not draft.outrun():
            raise
        return draft.landed()


def _restore(pinned: LanceDataset) -> LanceDataset:
    restored = copy(pinned)
    restored.restore()
    return restored


def _undo(start: Snapshot, heads: Heads) -> None:
    """Take a failed commit's rows off the heads, which plain Lance readers see."""
    with suppress(OSError, ValueError, StoreError):
        for name, version in heads.own.items():
            pinned = start.latest().table(name)
            if pinned.version < version == pinned.latest_version:
                _restore(pinned)
