"""Making an earlier version the latest again."""

from dataclasses import replace

from lance_mmkg.errors import StoreError
from lance_mmkg.store.checksums import DamageError, fragment_files, fragments_of
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.schema import TABLES
from lance_mmkg.store.snapshot import Snapshot


def restore(draft: Draft, version: int) -> None:
    """Give the draft the contents of `version`. The versions between stay readable."""
    earlier = Snapshot.open(draft.base.location, version)
    if earlier.version == draft.base.version:
        return
    try:
        for name in TABLES:
            _require_files(earlier, name)
    except DamageError as error:
        raise StoreError(f"version {version} cannot be restored: {error.problem}") from error
    adopt(draft, earlier)
    # Records are retired before files, so if it is still there, compact will see the new heads.
    earlier.raise_if_retired()


def adopt(draft: Draft, earlier: Snapshot, tables: tuple[str, ...] = TABLES) -> None:
    """Take an earlier version's models and side files, and those of its `tables` that differ."""
    latest = draft.base.record
    draft.record = replace(
        earlier.record, pins=latest.pins, manifests=latest.manifests, row_counts=latest.row_counts
    )
    draft.void_addresses()
    for name in tables:
        if earlier.record.pins[name] != latest.pins[name]:
            draft.revert(name, earlier.table(name))


def _require_files(earlier: Snapshot, name: str) -> None:
    earlier.verify_manifest(name)
    needed = fragment_files(fragments_of(earlier.table(name)))
    files = earlier.location.files(name)
    if missing := set(needed) - {*files.list("data"), *files.list("_deletions")}:
        raise DamageError(f"{name}: {min(missing)} is missing")
