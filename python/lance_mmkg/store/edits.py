"""Changes to rows, gathered into a single Lance operation for each table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from lance import FragmentMetadata, LanceFragment, LanceOperation
from lance.fragment import write_fragments

from lance_mmkg.store.checksums import (
    carries_checksum,
    columns_of,
    data_path,
    deletion_path,
    fragment_files,
    require_intact,
    with_checksums,
)
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.invalidation import note_deleted, note_edited, note_moved
from lance_mmkg.store.keys import ADDRESS, Keys, by_fragment
from lance_mmkg.store.merging import merge_tail
from lance_mmkg.store.record import FORMAT_VERSION
from lance_mmkg.store.schema import TABLES
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.tails import carry_forward, note_written


def write_rows(base: Snapshot, name: str, rows: pa.Table) -> list[FragmentMetadata]:
    """Write rows as fragments that no version lists yet."""
    fragments = write_fragments(rows, base.table(name)) if rows.num_rows else []
    note_written(name, fragments, rows)
    return [with_checksums(base.location, name, fragment) for fragment in fragments]


@dataclass
class TableEdit:
    base: Snapshot
    name: str
    added: list[FragmentMetadata] = field(default_factory=list)
    _dropped: list[int] = field(default_factory=list)
    _updated: dict[int, FragmentMetadata] = field(default_factory=dict)
    _updated_fields: list[int] = field(default_factory=list)
    _reuses_ids: bool = False
    _deleted: list[np.ndarray] = field(default_factory=list)
    _edited: list[np.ndarray] = field(default_factory=list)
    _edited_columns: set[str] = field(default_factory=set)
    _moved: list[int] = field(default_factory=list)
    _keeps_numbers: bool = True

    @property
    def deleted(self) -> np.ndarray:
        """The addresses of the rows that it deletes, in order."""
        return np.unique(np.concatenate([np.empty(0, np.uint64), *self._deleted]))

    def delete(self, addresses: Keys) -> None:
        """Mark rows deleted. A fragment with none left is dropped."""
        if len(addresses):
            self._deleted.append(np.asarray(addresses))

    def set_column(self, addresses: Keys, column: str, values: Iterable[object]) -> None:
        """As `set_columns`, for one column."""
        kind = self.base.table(self.name).schema.field(column).type
        self.set_columns(pa.table({ADDRESS: addresses, column: pa.array(values, kind)}))

    def set_columns(self, rows: pa.Table) -> None:
        """Write some columns of the rows' fragments again, leaving the payloads where they are.

        `rows` has addresses and the new values. Give each fragment once, and the same columns.
        """
        table, columns = self.base.table(self.name), set(rows.column_names) - {ADDRESS}
        for id_, places in by_fragment(rows[ADDRESS]).items():
            old = LanceFragment(table, id_)
            if len(places) < old.metadata.num_rows:
                self._verify_columns(old.metadata, columns)
            self._updated[id_], self._updated_fields = old.update_columns(
                rows.take(places), ADDRESS
            )
            self._edited_columns |= columns
        self._edited.append(np.asarray(rows[ADDRESS]))

    def drop(self, id_: int) -> None:
        """Drop a fragment whose rows cannot be read."""
        self._dropped.append(id_)
        self._keeps_numbers = False

    def put_in_place(self, id_: int, fragment: FragmentMetadata) -> None:
        """Give a fragment's place in the table to another, which may hold any rows."""
        self._take_place(id_, fragment)
        self._keeps_numbers = False

    def put_merged(self, ids: list[int], merged: FragmentMetadata) -> None:
        """Give the place of neighbouring fragments to one that holds just their rows."""
        self._take_place(ids[0], merged)
        self._dropped += ids[1:]
        self._moved += ids

    def _take_place(self, id_: int, fragment: FragmentMetadata) -> None:
        # Lance orders fragments by their ids.
        self._updated[id_] = replace(fragment, id=id_)
        # This takes the fragment out of Lance's indexes, which know its rows by address.
        self._updated_fields = list(columns_of(self.base.table(self.name)))
        self._reuses_ids = True

    def apply(self, draft: Draft) -> None:
        self._write_deletions()
        only_appends = not (self._updated or self._dropped) and all(
            carries_checksum(fragment, path)
            for fragment in self.added
            for path in fragment_files([fragment])
        )
        dropped, added, moved = self._dropped, self.added, self._moved
        # The upgrade from format 1 rewrites nothing, and a retry must be quick to win its race.
        if added and draft.is_first_attempt and self.base.record.format_version == FORMAT_VERSION:
            touched = {*dropped, *self._updated}
            # The commit is as good without its merge.
            with suppress(OSError, ValueError):
                old, new = merge_tail(
                    self.base.location, self.name, self.base.table(self.name), touched
                )
                dropped, added, moved = [*dropped, *old], [*new, *added], [*moved, *old]
        if self._keeps_numbers:
            self._invalidate(draft, moved)
        self.base.location.flush(self.name, fragment_files(added))
        if self._reuses_ids:
            draft.void_addresses()
        if self._updated or dropped:
            operation = LanceOperation.Update(
                removed_fragment_ids=dropped,
                updated_fragments=list(self._updated.values()),
                new_fragments=added,
                fields_modified=self._updated_fields,
                update_mode="rewrite_columns" if self._updated_fields else "",
            )
            draft.apply(self.name, operation, only_appends, self._keeps_numbers)
        elif added:
            draft.apply(self.name, LanceOperation.Append(added), only_appends, self._keeps_numbers)
        else:
            return
        if self._keeps_numbers and not self._deleted:
            before, after = self.base.table(self.name), draft.current.table(self.name)
            carry_forward(before, after, self.added, self._edited_columns)

    def _write_deletions(self) -> None:
        addresses = self.deleted
        for id_, rows in by_fragment(addresses).items():
            fragment = LanceFragment(self.base.table(self.name), id_)
            if path := deletion_path(fragment.metadata):
                require_intact(self.base.location, self.name, fragment.metadata, path, None)
            remaining = fragment.delete_rows(addresses[rows] & np.uint64(0xFFFFFFFF))
            rewritten = self._updated.pop(id_, fragment.metadata)
            if remaining is None:
                self._dropped.append(id_)
            else:
                self._updated[id_] = replace(remaining, files=rewritten.files)

    def _invalidate(self, draft: Draft, moved: list[int]) -> None:
        note_moved(draft, self.name, moved)
        for column in self._edited_columns:
            note_edited(draft, self.name, column, np.concatenate(self._edited))
        note_deleted(draft, self.name, self.deleted)

    def _verify_columns(self, fragment: FragmentMetadata, columns: set[str]) -> None:
        names = columns_of(self.base.table(self.name))
        for file in fragment.files:
            places = zip(file.fields, file.column_indices, strict=True)
            if wanted := {place for id_, place in places if names.get(id_) in columns}:
                require_intact(
                    self.base.location, self.name, fragment, data_path(file.path), wanted
                )


class Edits:
    """The changes of one step of a commit, all worked out from the draft as it then was."""

    def __init__(self, draft: Draft) -> None:
        self.base, self.types, self._draft = draft.current, draft.record.types, draft
        self._tables: dict[str, TableEdit] = {}

    def __getitem__(self, name: str) -> TableEdit:
        return self._tables.setdefault(name, TableEdit(self.base, name))

    def apply(self) -> None:
        for name in sorted(self._tables, key=TABLES.index):
            self._tables[name].apply(self._draft)
