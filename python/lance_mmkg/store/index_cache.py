"""Local copies of the index files of graphs in object storage, which the engine maps.

A file never changes and has a name of its own, so a copy is never out of date. Copies appear by a
rename and go by an unlink, neither of which disturbs a process that has mapped one.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from lance_mmkg.query.budget import mebibytes_from
from lance_mmkg.store.location import Location, file_lock
from lance_mmkg.store.record import Record
from lance_mmkg.store.side_files import INDEX_KINDS, SIDE_FILES, side_files

_DEFAULT_BYTES = 10 << 30
_READ_BYTES = 8 << 20
_LOCK = ".lock"


class IndexCache:
    """One graph's part of the cache. Whatever goes wrong in it costs time, and never an answer."""

    def __init__(self, location: Location, graph_id: str) -> None:
        self._location, self._graph = location, _digest(graph_id)
        size = mebibytes_from("MMKG_INDEX_CACHE_MIB")
        self._most_bytes = _DEFAULT_BYTES if size is None else size
        parent = os.environ.get("MMKG_INDEX_CACHE") or user_cache_path("lance-mmkg")
        self._root = Path(parent, f"indexes-{os.getuid()}")
        self._folder = self._root / _digest(location.uri)

    def fetch(self, name: str, pinned: Mapping[str, int], path: str) -> Path | None:
        """The copy of a table's file, if it can be had and has room."""
        copy, files = self._copy(name, path), self._location.files(name)
        with suppress(OSError):
            self._prepare(copy.parent)
            # Threads and processes that want one file wait for the first.
            with file_lock(copy.with_name(f".{copy.name}{_LOCK}")):
                if not copy.exists():
                    if not self._make_room(files.size(path)):
                        return None
                    with _arriving(copy) as arriving:
                        files.download_file(path, str(arriving))
                        if _crc(arriving) != pinned[path]:
                            return None
                        arriving.replace(copy)
                os.utime(copy)
            return copy
        return None

    def store(self, name: str, path: str, write: Callable[[Path], None]) -> int:
        """Upload the file that `write` makes, keep a copy, and give its CRC-32."""
        copy = self._copy(name, path)
        with TemporaryDirectory() as folder:
            write(written := Path(folder, copy.name))
            self._location.files(name).upload_file(written, path)
            crc = _crc(written)
            with suppress(OSError):
                self._prepare(copy.parent)
                if self._make_room(written.stat().st_size):
                    with _arriving(copy) as arriving:
                        Path(shutil.move(written, arriving)).replace(copy)
        return crc

    def drop_replaced(self, record: Record, version: int) -> None:
        """Delete the copies that a version has let go of, which may hold rows that were removed."""
        pinned = {self._copy(name, p) for name, paths in record.side_files.items() for p in paths}
        with suppress(OSError):
            self._require_private()
            for entry in self._folder.glob("*/*"):
                # A lock, or the folder that a file arrives in, has the file's name inside its own.
                copy = entry.with_name(entry.name.lstrip(".").partition(".")[0])
                named = side_files([f"{SIDE_FILES}/{copy.name}"], *INDEX_KINDS)
                is_later = any(file.version > version for file in named)
                if copy not in pinned and not (is_later and self._graph in copy.parent.name):
                    _delete(entry)

    def _copy(self, name: str, path: str) -> Path:
        return self._folder / f"{self._graph}-{name}" / PurePosixPath(path).name

    def _prepare(self, folder: Path) -> None:
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        self._require_private()
        folder.mkdir(parents=True, exist_ok=True)

    def _require_private(self) -> None:
        """Another user could read the copies, or plant files and links among them."""
        found = self._root.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise PermissionError(f"{self._root} is not private")

    def _make_room(self, wanted: int) -> bool:
        """Delete the copies that were least recently opened, until `wanted` bytes more will fit."""
        if wanted > self._most_bytes:
            return False
        held = []
        for folder, _, names in os.walk(self._root):
            for file in (Path(folder, name) for name in names if not name.endswith(_LOCK)):
                with suppress(FileNotFoundError):
                    found = file.stat()
                    held.append((found.st_mtime, found.st_size, file))
        excess = wanted + sum(size for _, size, _ in held) - self._most_bytes
        for _, size, file in sorted(held):
            if excess <= 0:
                break
            _delete(file)
            excess -= size
        return True


@contextmanager
def _arriving(copy: Path) -> Iterator[Path]:
    """Where to write a copy until it is whole."""
    with TemporaryDirectory(dir=copy.parent, prefix=f".{copy.name}.") as folder:
        yield Path(folder, copy.name)


def _delete(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    with suppress(OSError):
        entry.unlink()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            crc = zlib.crc32(block, crc)
    return crc
