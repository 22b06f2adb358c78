"""Repairing a version whose manifests are lost, as in a copy made during a commit."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from lance_mmkg.errors import StoreError
from lance_mmkg.store.checksums import DamageError, deletion_path, fragments_of, stored_checksum
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.creation import create_table
from lance_mmkg.store.location import Location, reading_damaged
from lance_mmkg.store.losses import Losses, naming_columns, row_ids
from lance_mmkg.store.manifests import manifest_path, spare_path, stored_versions
from lance_mmkg.store.record import RECORDS
from lance_mmkg.store.restore import adopt
from lance_mmkg.store.schema import TABLES, first_schema
from lance_mmkg.store.snapshot import Snapshot


def restore_spares(base: Snapshot) -> None:
    """Put back each manifest and deletion file that is damaged and has a sound spare copy."""
    location = base.location
    for name in TABLES:
        if name in base.record.manifests:
            manifest = manifest_path(base.record.pins[name])
            _restore_spare(location, name, manifest, base.record.manifests[name])
        for fragment in fragments_of(base.table(name)) if _opens(base, name) else ():
            path = deletion_path(fragment)
            if path and (stored := stored_checksum(location, name, fragment, path)):
                _restore_spare(location, name, path, stored.footer)


def _restore_spare(location: Location, name: str, path: str, crc: int) -> None:
    for source in (path, spare_path(path)):
        with suppress(FileNotFoundError):
            if zlib.crc32(content := location.read(name, source)) == crc:
                if source != path:
                    location.replace(name, path, content)
                return


def fall_back(draft: Draft, losses: Losses) -> None:
    """Undo the last commits, as far as they lack a manifest, and give each table one that opens.

    A commit that a copy missed is undone in every table, so that no asset is left half there. A
    table whose manifest was lost long after it was written goes back alone.
    """
    base = draft.base
    if all(_opens(base, name) for name in TABLES):
        return
    kept = base
    for earlier in _earlier_versions(base):
        written = [n for n in TABLES if kept.record.pins[n] != earlier.record.pins[n]]
        # Going back is no use to a table that has no version left at all.
        if all(_opens(kept, n) or not stored_versions(base.location, n) for n in written):
            break
        kept = earlier
    losses.add_versions(RECORDS, range(kept.version + 1, base.version + 1))
    whole = tuple(name for name in TABLES if _opens(kept, name))
    adopt(draft, kept, whole)
    for name in TABLES:
        if name not in whole:
            _fall_back_alone(draft, kept, name, losses)
        elif kept is not base and _opens(base, name):
            _note_undone_rows(base, kept, name, losses)


def _fall_back_alone(draft: Draft, kept: Snapshot, name: str, losses: Losses) -> None:
    location = kept.location
    earlier = next((e for e in _earlier_versions(kept) if _opens(e, name)), None)
    if earlier:
        losses.add_versions(name, range(earlier.version + 1, kept.version + 1))
        draft.revert(name, earlier.table(name))
    else:
        losses.add_unknown(name, "lost every row, as no version of the table can be read")
        location.delete(name, map(manifest_path, stored_versions(location, name)))
        draft.revert(
            name, create_table(location, name, first_schema(name, kept.record.embedding_dim))
        )
    side_files = earlier.record.side_files.get(name, {}) if earlier else {}
    draft.record = replace(draft.record, side_files=draft.record.side_files | {name: side_files})


def _note_undone_rows(base: Snapshot, kept: Snapshot, name: str, losses: Losses) -> None:
    """Name the rows of the undone commits, where a table's newer files were copied."""
    with suppress(OSError), reading_damaged():
        before, after = (s.table(name).to_table(naming_columns(name)) for s in (base, kept))
        left = set(row_ids(after))
        undone = before.filter(pa.array([id_ not in left for id_ in row_ids(before)], pa.bool_()))
        if undone.num_rows:
            losses.add_rows(name, undone.num_rows, undone, "their commits are not whole")


def _earlier_versions(base: Snapshot) -> Iterator[Snapshot]:
    for version in stored_versions(base.location, RECORDS):
        if version < base.version:
            try:
                earlier = Snapshot.open(base.location, version)
            except (OSError, StoreError):
                continue
            yield earlier


def _opens(version: Snapshot, name: str) -> bool:
    try:
        version.verify_manifest(name)
        version.table(name)
    except DamageError:
        return False
    return True
