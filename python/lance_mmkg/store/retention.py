"""Retiring old versions, and deleting the files that only they or dead writers needed."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from math import inf
from pathlib import Path
from typing import cast

import pyarrow.compute as pc
from lance import LanceDataset

from lance_mmkg.store.checksums import CHECKSUMS
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import (
    drop_spares,
    keep_tags,
    past_unreadable,
    spare_path,
    stored_versions,
)
from lance_mmkg.store.record import RECORDS, Record
from lance_mmkg.store.schema import TABLES
from lance_mmkg.store.side_files import DELETED, INDEX_KINDS, SIDE_FILES, side_files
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
        latest = start.latest(mend=True)
        records, newest = latest.records, latest.version
        # Lance deletes the files that no manifest lists, so a damaged one could cost them all.
        for name in TABLES:
            latest.verify_manifest(name)
        cutoff = time.time() - keep.total_seconds()

        def find_oldest() -> tuple[dict[int, float], int, Record]:
            made = _times(records)
            in_use = [v for v in made if v <= newest and (not keep or made[v] <= cutoff)]
            oldest = max(in_use, default=min(made))
            return made, oldest, Record.read(records.checkout_version(oldest))

        made, oldest, record = past_unreadable(location, RECORDS, newest, find_oldest)
        retired = [version for version in made if version < oldest]
        retriable = _retriable(latest, retired, made)

        # Records go first, so that a crash leaves no version that opens but cannot be read.
        unverified = alone and not _handovers_pending(location)
        drop_spares(location, RECORDS, oldest)
        _clean(location, RECORDS, records, oldest, set(), unverified)
        for name, table in latest.tables(TABLES).items():
            _clean(location, name, table, record.pins[name], retriable[name], unverified)
            _delete_orphaned_copies(location, name)
        _delete_unpinned_side_files(latest, [v for v in made if v >= oldest], unverified)
    return len(retired)


def _times(table: LanceDataset) -> dict[int, float]:
    return {v["version"]: cast(datetime, v["timestamp"]).timestamp() for v in table.versions()}


def _retriable(latest: Snapshot, retired: list[int], made: dict[int, float]) -> dict[str, set[int]]:
    """Each table's recent versions that were never published. Their writers may reuse the files."""
    location = latest.location
    if location.folder:
        return {name: set() for name in TABLES}  # No writer is mid-commit under the lock.
    recent = time.time() - RETRY_SECONDS
    published = [
        Record.read(latest.records.checkout_version(v)) for v in retired if made[v] > recent
    ]
    retriable = {}
    for name, table in latest.tables(TABLES).items():
        times = past_unreadable(location, name, table.version, partial(_times, table))
        retriable[name] = {version for version, at in times.items() if at > recent}
        retriable[name] -= {record.pins[name] for record in published}
    return retriable


def _clean(
    location: Location,
    name: str,
    pinned: LanceDataset,
    below: int,
    spared: set[int],
    unverified: bool,
) -> None:
    def clean() -> None:
        head = location.open(name)
        stored = set(stored_versions(location, name))
        doomed = {version for version in stored if version < min(below, pinned.version)} - spared
        keep_tags(location, name, head, stored - doomed)
        # The head is never removed, and naming it keeps an empty list from meaning "everything".
        head.cleanup_old_versions(
            versions=[*doomed, head.version],
            delete_unverified=unverified,
            error_if_tagged_old_versions=False,
        )

    past_unreadable(location, name, pinned.version, clean)
    if unverified:
        # Lance's cleanup does not know the files that a killed writer was in the middle of.
        for path in Path(location.table_uri(name)).rglob(".tmp*"):
            path.unlink()


def _delete_orphaned_copies(location: Location, name: str) -> None:
    """Delete the checksum files and spare copies of files that are gone."""
    files = location.files(name)
    # A copy is written after its subject, so these are listed first.
    copies = [*files.list(CHECKSUMS), *files.list(spare_path("_deletions"))]
    if copies:
        subjects = {*files.list("data"), *files.list("_deletions")}
        location.delete(name, [path for path in copies if path.partition("/")[2] not in subjects])


def _delete_unpinned_side_files(latest: Snapshot, kept: list[int], unverified: bool) -> None:
    """One that no record pins may be a writer's, and gets the time that Lance gives its own."""
    location = latest.location
    unpinned = {(name, p) for name in TABLES for p in location.files(name).list(SIDE_FILES)}
    named = side_files((path for _, path in unpinned), DELETED, *INDEX_KINDS)
    made_for = {file.path: file.version for file in named}
    # Most files are pinned by the version that they were made for, which spares reading the rest.
    likely = {*kept[:1], *made_for.values()}
    for version in sorted(kept, key=lambda version: version not in likely):
        if not unpinned:
            return
        record = Record.read(latest.records.checkout_version(version))
        unpinned -= {(name, path) for name, files in record.side_files.items() for path in files}
    # No writer can still pin a file that was made for a version that exists.
    for name, path in [file for file in unpinned if made_for.get(file[1], inf) <= latest.version]:
        location.delete(name, [path])
        unpinned.remove((name, path))
    cutoff = datetime.now(UTC) - (timedelta(0) if unverified else timedelta(days=7))
    for name in {name for name, _ in unpinned}:
        files = latest.table(name).all_files().read_all()
        old = files.filter(pc.field("last_modified") <= cutoff)["path"].to_pylist()
        location.delete(name, [path for path in old if (name, path) in unpinned])


def _handovers_pending(location: Location) -> bool:
    for marker in location.locks.glob("staged-*") if location.locks else ():
        with suppress(FileNotFoundError):
            if time.time() - marker.stat().st_mtime < HANDOVER_SECONDS:
                return True
            marker.unlink()
    return False
