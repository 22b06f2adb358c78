"""Finding a graph's records, whatever a power cut or a failing disk has done to them."""

from contextlib import suppress

from lance import LanceDataset

from lance_mmkg.errors import StoreError
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import (
    SPARES,
    UNREADABLE,
    is_torn,
    manifest_path,
    spare_path,
    spare_versions,
    stored_versions,
)
from lance_mmkg.store.record import RECORDS, LaterFormatError, Record


class DamagedRecordError(StoreError):
    """A record cannot be read, and has no spare copy."""

    earlier_version: int | None = None
    """A version to open in order to repair the graph."""


def find_record(location: Location, version: int) -> LanceDataset | None:
    """One version's record, from its spare copy if need be. None if there is no such version."""
    try:
        records = _read(location, version)
    except UNREADABLE:
        if (spare := _read_spare(location, version)) is None:
            raise
        return spare
    return _read_spare(location, version) if records is None else records


def latest_record(location: Location, *, mend: bool = False) -> LanceDataset | None:
    """The record of the last commit that was acknowledged. None if there is no graph.

    A writer must `mend`, under the commit lock, so that the next record can follow this one.
    """
    # More than one try, since a record can be replaced and retired between finding and reading it.
    for _ in range(3):
        try:
            records = _read(location, None)
        except UNREADABLE:
            break
        found = 0 if records is None else records.version
        if any(version > found for version in spare_versions(location, RECORDS)):
            break
        if found:
            return records
    else:
        return None
    return _search(location, mend)


def discard_damaged_records(location: Location) -> list[int]:
    """Give up the newest versions, as far as their records cannot be read. Gives their numbers."""
    damaged = []
    for version in stored_versions(location, RECORDS):
        try:
            find_record(location, version)
        except LaterFormatError:
            raise
        except UNREADABLE:
            damaged.append(version)
        else:
            location.delete(RECORDS, map(manifest_path, damaged))
            return damaged
    return []


def _search(location: Location, mend: bool) -> LanceDataset | None:
    versions = {*stored_versions(location, RECORDS), *spare_versions(location, RECORDS)}
    torn = []
    for version in sorted(versions, reverse=True):
        try:
            records = find_record(location, version)
        except LaterFormatError:
            raise
        except UNREADABLE as error:
            # A commit is acknowledged only once its record is flushed, so a torn one never was.
            content = location.read(RECORDS, manifest_path(version))
            if not is_torn(content) or 1 < version == min(versions):
                raise _damaged(location, version, versions) from error
            torn.append(version)
            continue
        if records is not None:
            break
    else:
        records = None
    if not mend:
        return records
    location.delete(RECORDS, map(manifest_path, torn))
    if records is not None and records.uri.endswith(SPARES):
        path = manifest_path(records.version)
        location.replace(RECORDS, path, location.read(RECORDS, spare_path(path)))
        return _read(location, records.version)
    return records


def _read(location: Location, version: int | None, folder: str = "") -> LanceDataset | None:
    records = location.find(RECORDS, version, folder)
    if records is not None:
        Record.read(records)
    return records


def _read_spare(location: Location, version: int) -> LanceDataset | None:
    if version in spare_versions(location, RECORDS):
        with suppress(*UNREADABLE):
            return _read(location, version, SPARES)
    return None


def _damaged(location: Location, version: int, versions: set[int]) -> DamagedRecordError:
    earlier = max((other for other in versions if other < version), default=None)
    remedy = (
        f"run mmkg check --repair, or open version {earlier} and call check(repair=True)"
        if earlier
        else "no earlier version is kept, so only a backup can help"
    )
    error = DamagedRecordError(
        f"the record of version {version} of the graph at {location.uri} is damaged; {remedy}"
    )
    error.earlier_version = earlier
    return error
