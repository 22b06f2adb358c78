"""Lance's manifests as files: their spare copies, their tags, and those left unreadable."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from lance import LanceDataset

from lance_mmkg.errors import StoreError
from lance_mmkg.store.location import Location, reading_damaged
from lance_mmkg.store.record import RECORDS, Record

SPARES = "_spare"
"""A table's folder of second copies, under the paths that the first ones have in the table."""

UNREADABLE = (OSError, ValueError, RuntimeError, StoreError)
"""What reading a damaged manifest, record or tag may raise."""

_LAST_VERSION = 2**64 - 1
_MANIFEST = re.compile(r"/(\d{20})\.manifest$")
_TAGS = "_refs/tags"
_TAG = re.compile(rf"{_TAGS}/pinned-(\d+)\.json")

T = TypeVar("T")


def manifest_path(version: int) -> str:
    return f"_versions/{_LAST_VERSION - version:020}.manifest"


def spare_path(path: str) -> str:
    return f"{SPARES}/{path}"


def stored_versions(location: Location, name: str) -> list[int]:
    """The versions that have a manifest, readable or not, the newest first."""
    return _versions(location.files(name).list("_versions"))


def spare_versions(location: Location, name: str) -> list[int]:
    """The versions that have a spare manifest, the newest first."""
    if location.folder:
        with suppress(FileNotFoundError, NotADirectoryError):
            found = os.scandir(f"{location.table_uri(name)}/{SPARES}/_versions")
            return _versions(entry.path for entry in found)
    return []


def _versions(paths: Iterable[str]) -> list[int]:
    matches = filter(None, map(_MANIFEST.search, paths))
    return sorted((_LAST_VERSION - int(match[1]) for match in matches), reverse=True)


def keep_spare(location: Location, name: str, version: int) -> None:
    """Copy the manifest of a published version, in place of the last such copy.

    An object store guards its own bytes, and the requests would slow each commit.
    """
    if location.folder is None:
        return
    # The commit has been made, so a full disk must not make it look as if it had not.
    with suppress(OSError):
        drop_spares(location, name, version)
        path = manifest_path(version)
        location.write(name, spare_path(path), location.read(name, path))


def drop_spares(location: Location, name: str, below: int) -> None:
    earlier = [version for version in spare_versions(location, name) if version < below]
    location.delete(name, [spare_path(manifest_path(version)) for version in earlier])


def is_torn(content: bytes) -> bool:
    """Whether a manifest is as a power cut leaves one that was not flushed: short, or in holes."""
    return not content.endswith(b"LANC") or bytes(512) in content


def discard_unreadable(location: Location, name: str, keep: int | None = None) -> bool:
    """Delete the manifests that Lance cannot read, but for `keep`. Give whether there were any.

    A single one would stop Lance from committing after it, and from cleaning up at all.
    """
    unreadable = []
    for version in set(stored_versions(location, name)) - {keep}:
        try:
            dataset = location.find(name, version)
            if dataset is not None and name == RECORDS:
                Record.read(dataset)
        except UNREADABLE:
            # This raises if the fault lies with the disk or the network, and not with the bytes.
            location.read(name, manifest_path(version))
            unreadable.append(manifest_path(version))
    location.delete(name, unreadable)
    return bool(unreadable)


def past_unreadable(location: Location, name: str, keep: int | None, work: Callable[[], T]) -> T:
    """Run `work`, and again if it failed and there were unreadable manifests to discard."""
    try:
        with reading_damaged():
            return work()
    except UNREADABLE:
        if not discard_unreadable(location, name, keep):
            raise
    return work()


def tag_name(version: int) -> str:
    return f"pinned-{version}"


def tag(table: LanceDataset) -> bool:
    """Make Lance's own cleanup spare this version, whoever runs it. False if it had its tag."""
    try:
        table.tags.create(tag_name(table.version), table.version)
    except ValueError as error:
        if "already exists" not in str(error):
            raise
        return False
    return True


def keep_tags(location: Location, name: str, table: LanceDataset, versions: set[int]) -> None:
    """Delete our tags but for those of `versions`, and any tag that would stop Lance's cleanup."""
    paths = location.files(name).list(_TAGS)
    ours = {int(match[1]): match[0] for match in map(_TAG.fullmatch, paths) if match}
    doomed = {path for version, path in ours.items() if version not in versions}
    location.delete(name, doomed)
    try:
        table.tags.list()
    except UNREADABLE:
        broken = {path for path in set(paths) - doomed if not _is_tag(location, name, table, path)}
        location.delete(name, broken)
        for version in (version for version, path in ours.items() if path in broken):
            tag(table.checkout_version(version))


def _is_tag(location: Location, name: str, table: LanceDataset, path: str) -> bool:
    location.read(name, path)  # Raises if the fault lies with the disk or the network.
    try:
        table.tags.get_version(Path(path).stem)
    except UNREADABLE:
        return False
    return True
