"""Retiring old versions, and deleting the files that only they or dead writers needed."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import cast

from lance import LanceDataset

from lance_mmkg.store.commit import tag_name
from lance_mmkg.store.location import Location
from lance_mmkg.store.record import RECORDS, Record
from lance_mmkg.store.schema import TABLES
from lance_mmkg.store.snapshot import Snapshot

HANDOVER_SECONDS = 24 * 3600
"""How long rows staged in a local graph are kept for another process to commit."""

RETRY_SECONDS = 3600
"""How long, in an object store, a failed attempt's files are kept for its writer to retry."""


def hand_over(location: Location, stage_id: str) -> None:
    """Protect staged files while no process holds the staging lock for them."""
    if location.locks:
        (location.locks / f"staged-{stage_id}").touch()


def take_over(location: Location, stage_id: str) -> None:
    if location.locks:
        (location.locks / f"staged-{stage_id}").unlink(missing_ok=True)


def retire(start: Snapshot, keep: timedelta) -> int:
    """Retire the versions that were replaced over `keep` ago. Give their number.

    A table version below the oldest kept pin can never be published, since pins only rise. So
    this needs no commit of its own, and works on a full disk.
    """
    location = start.location
    with location.committing(), location.excluding_stagers() as alone:
        records = start.latest().records
        made = _times(records)
        cutoff = time.time() - keep.total_seconds()
        newest = records.version
        in_use = [v for v in made if v <= newest and (not keep or made[v] <= cutoff)]
        oldest = max(in_use, default=min(made))
        retired = [version for version in made if version < oldest]
        pins = Record.read(records.checkout_version(oldest)).pins
        retriable = _retriable(location, records, retired, made)

        # Records go first, so that a crash leaves no version that opens but cannot be read.
        unverified = alone and not _handovers_pending(location)
        _clean(location, RECORDS, oldest, set(), unverified)
        for name in TABLES:
            _clean(location, name, pins[name], retriable[name], unverified)
    return len(retired)


def _times(table: LanceDataset) -> dict[int, float]:
    return {v["version"]: cast(datetime, v["timestamp"]).timestamp() for v in table.versions()}


def _retriable(
    location: Location, records: LanceDataset, retired: list[int], made: dict[int, float]
) -> dict[str, set[int]]:
    """Each table's recent versions that were never published. Their writers may reuse the files."""
    if location.folder:
        return {name: set() for name in TABLES}  # No writer is mid-commit under the lock.
    recent = time.time() - RETRY_SECONDS
    published = [Record.read(records.checkout_version(v)) for v in retired if made[v] > recent]
    return {
        name: {version for version, at in _times(location.open(name)).items() if at > recent}
        - {record.pins[name] for record in published}
        for name in TABLES
    }


def _clean(location: Location, name: str, below: int, spared: set[int], unverified: bool) -> None:
    table = location.open(name)
    versions = {ref["version"] for ref in table.version_refs() if ref["version"] < below} - spared
    tags = table.tags.list()
    for version in versions:
        if tag_name(version) in tags:
            table.tags.delete(tag_name(version))
    # The head is never removed, and naming it keeps an empty list from meaning "everything".
    table.cleanup_old_versions(
        versions=[*versions, table.version],
        delete_unverified=unverified,
        error_if_tagged_old_versions=False,
    )
    if unverified:
        # Lance's cleanup does not know the files that a killed writer was in the middle of.
        for path in Path(location.table_uri(name)).rglob(".tmp*"):
            path.unlink()


def _handovers_pending(location: Location) -> bool:
    for marker in location.locks.glob("staged-*") if location.locks else ():
        with suppress(FileNotFoundError):
            if time.time() - marker.stat().st_mtime < HANDOVER_SECONDS:
                return True
            marker.unlink()
    return False
