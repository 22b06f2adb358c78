"""What a commit does to make its files verifiable, just before it publishes them."""

import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from lance import FragmentMetadata, LanceDataset

from lance_mmkg.store.checksums import (
    Origin,
    compute_checksum,
    file_crc,
    fragment_files,
    fragments_of,
    store_checksum,
    stored_checksum,
)
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import manifest_path, tag

LANCE_INDEXES = "_indices"
"""Where Lance keeps its own indexes, which are pinned as side files too."""


def seal_manifest(location: Location, name: str, table: LanceDataset) -> int:
    """Flush and tag a version that is about to be pinned, and give its manifest's CRC-32."""
    path = manifest_path(table.version)
    location.flush(name, [path])
    tag(table)
    return zlib.crc32(location.read(name, path))


def seal_fragments(
    location: Location, name: str, table: LanceDataset, sealed: Collection[str] = ()
) -> None:
    """Store checksums for those of a table's files that have none, passing over `sealed`."""
    written = []
    for fragment in fragments_of(table):
        for path in fragment_files([fragment]):
            if path in sealed or stored_checksum(location, name, fragment, path):
                continue
            checksum = None
            # A file that is already damaged is for `check` to report, and stops no write.
            with suppress(OSError):
                checksum = compute_checksum(location, name, path)
            if checksum:
                written += [path, *store_checksum(location, name, path, checksum)]
    location.flush(name, written)


def seal_rewritten(
    location: Location, name: str, fragment: FragmentMetadata, origin: Origin | None
) -> None:
    """Store checksums for a fragment that will take another's place, and so not its metadata."""
    (path,) = fragment_files([fragment])
    checksum = compute_checksum(location, name, path)._replace(origin=origin)
    location.flush(name, [path, *store_checksum(location, name, path, checksum)])


def pin_files(
    location: Location, name: str, paths: Iterable[str], known: dict[str, int]
) -> dict[str, int]:
    """The CRC-32 of each file. Those not yet `known` are read and flushed."""
    pinned = {p: known[p] if p in known else file_crc(location, name, p) for p in paths}
    location.flush(name, pinned.keys() - known.keys())
    return pinned


def with_lance_indexes(
    location: Location, name: str, table: LanceDataset, side_files: Collection[str]
) -> list[str]:
    """A table's side files, with those of the indexes that it now has in place of any others."""
    paths = [path for path in side_files if not path.startswith(LANCE_INDEXES)]
    for segment in (s for index in table.describe_indices() for s in index.segments):
        folder = f"{LANCE_INDEXES}/{segment.uuid}"
        found = [p for p in side_files if p.startswith(folder)] or location.files(name).list(folder)
        paths += [path for path in found if not PurePosixPath(path).name.startswith(".")]
    return paths
