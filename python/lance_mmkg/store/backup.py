"""Copying one version of a graph to another place, file by file."""

from pathlib import Path
from tempfile import NamedTemporaryFile

from lance_mmkg.errors import StoreError
from lance_mmkg.store.check import check_tables
from lance_mmkg.store.checksums import carries_checksum, checksum_path, fragment_files, fragments_of
from lance_mmkg.store.history import latest_record
from lance_mmkg.store.inspection import Inspector
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import keep_spare, manifest_path, spare_path, tag
from lance_mmkg.store.record import RECORDS
from lance_mmkg.store.schema import TABLES
from lance_mmkg.store.sealing import with_lance_indexes
from lance_mmkg.store.snapshot import Snapshot, VersionRetiredError

_UNFINISHED = "unfinished-backup"
"""A file beside the copy's records, which says that another backup may start over there."""


def back_up(base: Snapshot, target: Location) -> int:
    """Copy a version, or the latest if it has been retired, and give its number.

    The record is written last, once the copy has been read back, so a copy that opens is whole.
    """
    _claim(base.location, target)
    copied: dict[str, set[str]] = {name: set() for name in TABLES}
    with base.location.holding_off_maintenance():
        while True:
            try:
                record = _copy_tables(base, target, copied)
                break
            except VersionRetiredError:
                # An object store has no lock. The files that both versions share are kept.
                base = base.latest()
    copy = base.in_copy(target)
    if problems := check_tables(copy, Inspector(target)).problems:
        raise StoreError(
            f"the backup at {target.uri} is unfinished, as it is not whole ({problems[0]}); run "
            f"mmkg check on {base.location.uri}"
        )
    for name, table in copy.tables(TABLES).items():
        tag(table)
        keep_spare(target, name, table.version)
    target.replace(RECORDS, manifest_path(base.version), record)
    keep_spare(target, RECORDS, base.version)
    target.delete(RECORDS, [_UNFINISHED])
    return base.version


def _claim(source: Location, target: Location) -> None:
    if f"{target.uri}/".startswith(f"{source.uri}/") and (
        source.folder or target.storage_options == source.storage_options
    ):
        raise StoreError(f"a backup cannot lie inside its graph, as {target.uri} does")
    if latest_record(target) is not None:
        raise StoreError(f"there is already a graph at {target.uri}; back up to a new place")
    found = {name: target.files(name).list() for name in (*TABLES, RECORDS)}
    if any(found.values()) and _UNFINISHED not in found[RECORDS]:
        raise StoreError(f"{target.uri} already holds tables; back up to a new place")
    target.replace(RECORDS, _UNFINISHED, b"")
    for name in TABLES:
        target.delete(name, found[name])


def _copy_tables(base: Snapshot, target: Location, copied: dict[str, set[str]]) -> bytes:
    """Leave just this version's files in the target's tables, and give its record."""
    source = base.location
    try:
        record = source.read(RECORDS, _record_path(base))
        for name in TABLES:
            wanted = _version_files(base, name)
            target.delete(name, copied[name] - wanted)
            copied[name] &= wanted
            for path in sorted(wanted - copied[name]):
                _copy(source, target, name, path)
                copied[name].add(path)
            target.flush(name, wanted)
    except OSError:
        base.raise_if_retired()
        raise
    return record


def _record_path(base: Snapshot) -> str:
    path = manifest_path(base.version)
    return path if base.records.uri.endswith(f"{RECORDS}.lance") else spare_path(path)


def _version_files(base: Snapshot, name: str) -> set[str]:
    location, table = base.location, base.table(name)
    side_files = base.record.side_files.get(name, {})
    paths = {manifest_path(table.version), *with_lance_indexes(location, name, table, side_files)}
    for fragment in fragments_of(table):
        for path in fragment_files([fragment]):
            paths.add(path)
            if not carries_checksum(fragment, path):
                copies = [checksum_path(path), spare_path(path)]
                paths.update(filter(location.files(name).contains, copies))
    return paths


def _copy(source: Location, target: Location, name: str, path: str) -> None:
    if source.folder:
        target.files(name).upload_file(Path(source.table_uri(name), path), path)
    elif target.folder:
        file = Path(target.table_uri(name), path)
        file.parent.mkdir(parents=True, exist_ok=True)
        source.files(name).download_file(path, file)
    else:
        with NamedTemporaryFile() as passing:
            source.files(name).download_file(path, passing.name)
            target.files(name).upload_file(passing.name, path)
