"""Finding what is damaged in one fragment, as exactly as its checksums allow."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
from lance import FragmentMetadata, LanceDataset, LanceFragment

from lance_mmkg.errors import MediaError
from lance_mmkg.query.lance_source import readable_columns
from lance_mmkg.store.checksums import (
    Change,
    checksum_path,
    columns_of,
    data_path,
    deletion_path,
    file_crc,
    find_change,
    fragment_files,
    stored_checksum,
)
from lance_mmkg.store.location import Location, plain_message, reading_damaged
from lance_mmkg.store.payloads import changed_payloads, read_rows
from lance_mmkg.store.schema import MEDIA

Verifier = Callable[[memoryview], None]
"""Raises `MediaError` for a payload that does not decode."""


@dataclass
class Findings:
    """What is wrong with a fragment."""

    damage: list[str] = field(default_factory=list)
    lost_columns: set[str] = field(default_factory=set)
    lost_deletions: bool = False
    lost_checksums: list[str] = field(default_factory=list)
    undecodable: list[str] = field(default_factory=list)
    payloads: int = 0

    @property
    def problems(self) -> list[str]:
        return [*self.damage, *self.lost_checksums, *self.undecodable]


class Inspector:
    """Reads each fragment once, however many versions of its table it is asked about."""

    def __init__(self, location: Location, verify: Verifier | None = None) -> None:
        self._location, self._verify = location, verify
        self._sound: dict[tuple[str, ...], Findings] = {}
        self.undecodable: set[str] = set()
        """The problems with payloads that are as they were written, which no repair mends."""

    def inspect(
        self, name: str, table: LanceDataset, fragment: FragmentMetadata, sealed: bool
    ) -> Findings:
        """`sealed` says that every file should have checksums, which format 1 lacks."""
        key = (name, *fragment_files([fragment]))
        if key in self._sound:
            return self._sound[key]
        found = Findings()
        changes = self._compare_files(name, table, fragment, sealed, found)
        if not found.lost_deletions:
            self._read(name, table, fragment, found)
        # A changed payload has been named already, and changes the bytes between the columns.
        found.damage += [c.problem for c in changes if c.columns != set() or not found.damage]
        self.undecodable.update(found.undecodable)
        if not found.damage and not found.lost_checksums:
            self._sound[key] = found
        return found

    def _compare_files(
        self,
        name: str,
        table: LanceDataset,
        fragment: FragmentMetadata,
        sealed: bool,
        found: Findings,
    ) -> list[Change]:
        names, changes = columns_of(table), []
        files = {data_path(file.path): file for file in fragment.files}
        for path in fragment_files([fragment]):
            if stored := stored_checksum(self._location, name, fragment, path):
                change = find_change(self._location, name, path, stored)
            elif not self._location.files(name).contains(path):
                change = Change(f"{name}: {path} is missing")
            else:
                change = None
                if sealed:
                    found.lost_checksums.append(f"{name}: {checksum_path(path)} is lost or damaged")
            if change is None:
                continue
            changes.append(change)
            if path == deletion_path(fragment):
                found.lost_deletions = True
                continue
            for id_, place in zip(files[path].fields, files[path].column_indices, strict=True):
                if id_ not in names:
                    continue
                # The payloads that match a changed checksum column are as they were written.
                is_self_checking = (name, names[id_]) == (MEDIA, "checksum")
                if change.columns is None or (place in change.columns and not is_self_checking):
                    found.lost_columns.add(names[id_])
        return changes

    def _read(
        self,
        name: str,
        table: LanceDataset,
        fragment: FragmentMetadata,
        found: Findings,
    ) -> None:
        """Read the columns that seem sound. If that fails, find which of them are not."""
        if not (columns := sound_columns(name, table, found.lost_columns)):
            return
        try:
            with reading_damaged():
                for rows in read_rows(name, table, [fragment.id], columns):
                    self._inspect_payloads(name, rows, found)
        except OSError as error:
            self._require_reachable(name, fragment)
            files = ", ".join(fragment_files([fragment]))
            found.damage.append(f"{name}: cannot read {files}: {plain_message(error)}")
            left = [c for c in columns if _can_read(name, table, fragment, [c])]
            # Lance opens a file in one way for a single column, and in another for several.
            if not left or not _can_read(name, table, fragment, left):
                left = []
            found.lost_columns |= set(columns) - set(left)
            found.lost_deletions = not _can_read_deletions(table, fragment)

    def _require_reachable(self, name: str, fragment: FragmentMetadata) -> None:
        """Raise if the fault lies with permissions or the network. A repair would drop the rows."""
        for path in filter(self._location.files(name).contains, fragment_files([fragment])):
            file_crc(self._location, name, path)

    def _inspect_payloads(self, name: str, rows: pa.RecordBatch, found: Findings) -> None:
        if name != MEDIA or not {"id", "blob_data"} <= set(rows.schema.names):
            return
        payloads, changed = rows["blob_data"], changed_payloads(name, rows)
        found.payloads += len(rows) - payloads.null_count
        for id_ in rows["id"].filter(changed).to_pylist():
            found.damage.append(f"{MEDIA} {id_!r}: the payload has changed since it was written")
        if not self._verify:
            return
        for id_, payload, is_changed in zip(rows["id"].to_pylist(), payloads, changed, strict=True):
            try:
                if payload.is_valid and not is_changed.as_py():
                    self._verify(memoryview(payload.as_buffer()))
            except MediaError as error:
                found.undecodable.append(f"{MEDIA} {id_!r}: the payload does not decode: {error}")


def sound_columns(name: str, table: LanceDataset, lost: set[str]) -> list[str]:
    """The columns that are left. Payloads and their checksums are no use without each other."""
    pair = {"blob_data", "checksum"}
    lost = lost | pair if name == MEDIA and lost & pair else lost
    return [column for column in readable_columns(table) if column not in lost]


def _can_read(
    name: str, table: LanceDataset, fragment: FragmentMetadata, columns: list[str]
) -> bool:
    try:
        with reading_damaged():
            for _ in read_rows(name, table, [fragment.id], columns):
                pass
    except OSError:
        return False
    return True


def _can_read_deletions(table: LanceDataset, fragment: FragmentMetadata) -> bool:
    try:
        with reading_damaged():
            LanceFragment(table, fragment.id).to_table([], with_row_address=True)
    except OSError:
        return fragment.deletion_file is None
    return True
