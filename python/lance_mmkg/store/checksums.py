"""Checksums of a table's files.

A data file has one for each column, so that damage costs only the columns that it touched. Long
runs of payloads are left out: each payload has its own in its row, and is not read twice.

A new fragment carries its checksums in its metadata, at no cost to the commit. Lance never changes
that metadata, so a file that joins a fragment later has them in a small file of its own.
"""

import json
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, NamedTuple

from lance import FragmentMetadata, LanceDataset
from lance.file import LanceFileMetadata, LanceFileReader

from lance_mmkg.errors import StoreError
from lance_mmkg.store.location import Location, reading_damaged
from lance_mmkg.store.manifests import spare_path

if TYPE_CHECKING:
    from lance.lance.schema import LanceField

CHECKSUMS = "_checksums"
"""A table's folder of checksum files, under the paths that their subjects have in the table."""

_PAYLOAD_RUN_BYTES = 1 << 20
_READ_BYTES = 8 << 20

Span = tuple[int, int]


class DamageError(StoreError):
    """A file that a version needs is lost or has changed."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}; run mmkg check --repair")
        self.problem = problem

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.problem,)


class Origin(NamedTuple):
    """The fragments of one version of the table that a file was merged from."""

    version: int
    first_id: int
    last_id: int


class Checksum(NamedTuple):
    footer_start: int
    """Where Lance's description of a data file begins. Any other file is all footer."""
    footer: int
    between: int = 0
    """Of the padding and short runs of payloads between the columns, or all of a small file."""
    columns: tuple[int, ...] = ()
    origin: Origin | None = None

    def encode(self) -> str:
        sums = (self.footer, self.between, *self.columns)
        packed = b64encode(struct.pack(f"<{len(sums)}I", *sums)).decode()
        return json.dumps([self.footer_start, packed, *(self.origin or ())], separators=(",", ":"))

    @classmethod
    def decode(cls, text: str | bytes) -> "Checksum":
        start, packed, *origin = json.loads(text)
        footer, between, *columns = (s for (s,) in struct.iter_unpack("<I", b64decode(packed)))
        return cls(start, footer, between, tuple(columns), Origin(*origin) if origin else None)


class Change(NamedTuple):
    """How a file differs from its checksum."""

    problem: str
    columns: set[int] | None = None
    """The file's columns that have changed. None if none of the file can be trusted."""


def data_path(file_name: str) -> str:
    return f"data/{file_name}"


def deletion_path(fragment: FragmentMetadata) -> str | None:
    return fragment.deletion_file.path(fragment.id) if fragment.deletion_file else None


def fragments_of(table: LanceDataset) -> list[FragmentMetadata]:
    return [fragment.metadata for fragment in table.get_fragments()]


def fragment_files(fragments: Iterable[FragmentMetadata]) -> list[str]:
    """The paths, inside their table, of the fragments' data and deletion files."""
    paths = []
    for fragment in fragments:
        paths += [data_path(file.path) for file in fragment.files]
        paths += filter(None, [deletion_path(fragment)])
    return paths


def checksum_path(path: str) -> str:
    return f"{CHECKSUMS}/{path}"


def file_crc(location: Location, name: str, path: str) -> int:
    """The CRC-32 of a whole file."""
    file = _File(location, name, path)
    return file.crc([(0, file.size)])


def with_checksums(
    location: Location, name: str, fragment: FragmentMetadata, origin: Origin | None = None
) -> FragmentMetadata:
    """A fragment that has just been written, carrying the checksums of its file."""
    (file,) = fragment.files
    path = data_path(file.path)
    checksum = _File(location, name, path, file.file_size_bytes).checksum()
    return replace(fragment, metadata={_key(path): checksum._replace(origin=origin).encode()})


def carries_checksum(fragment: FragmentMetadata, path: str) -> bool:
    return _key(path) in fragment.metadata


def store_checksum(location: Location, name: str, path: str, checksum: Checksum) -> list[str]:
    """Write a file's checksums beside it, and give the paths to flush."""
    text = checksum.encode().encode()
    written = {checksum_path(path): b"%s\n%08x" % (text, zlib.crc32(text))}
    if not path.startswith(data_path("")):
        # Nothing else could tell which rows a lost deletion file had removed.
        written[spare_path(path)] = location.read(name, path)
    for target, content in written.items():
        location.write(name, target, content)
    return list(written)


def compute_checksum(location: Location, name: str, path: str) -> Checksum:
    return _File(location, name, path).checksum()


def stored_checksum(
    location: Location, name: str, fragment: FragmentMetadata, path: str
) -> Checksum | None:
    """None for a file of format 1, and for one whose checksum file is itself lost or damaged."""
    if carries_checksum(fragment, path):
        return Checksum.decode(fragment.metadata[_key(path)])
    with suppress(FileNotFoundError):
        text, _, crc = location.read(name, checksum_path(path)).rpartition(b"\n")
        if crc == b"%08x" % zlib.crc32(text):
            return Checksum.decode(text)
    return None


def find_change(
    location: Location,
    name: str,
    path: str,
    stored: Checksum,
    columns: Collection[int] | None = None,
) -> Change | None:
    """Compare a file, or only some of its `columns`, with its checksums."""
    try:
        file = _File(location, name, path)
    except OSError:
        if location.files(name).contains(path):
            raise
        return Change(f"{name}: {path} is missing")
    problem = f"{name}: {path} has changed since it was written"
    if file.is_small and file.crc([(0, file.size)]) == stored.between:
        return None
    # Lance is given no footer that has not been verified.
    if file.size < stored.footer_start or (
        file.crc([(stored.footer_start, file.size)]) != stored.footer
    ):
        return Change(problem)
    _, between, spans = file.layout()
    wanted = range(len(spans)) if columns is None else columns
    changed = {n for n in wanted if file.crc(spans[n]) != stored.columns[n]}
    if changed or (columns is None and file.crc(between) != stored.between):
        return Change(problem, changed)
    return None


def require_intact(
    location: Location, name: str, fragment: FragmentMetadata, path: str, columns: set[int] | None
) -> None:
    """Raise `DamageError` if a file has changed. What is made from it would look sound."""
    stored = stored_checksum(location, name, fragment, path)
    if stored and (change := find_change(location, name, path, stored, columns)):
        raise DamageError(change.problem)


def columns_of(table: LanceDataset) -> dict[int, str]:
    """For the id of each field at any depth, the name of the column that it is part of."""

    def ids(field: "LanceField") -> list[int]:
        return [field.id(), *(id_ for child in field.children() for id_ in ids(child))]

    return {id_: field.name() for field in table.lance_schema.fields() for id_ in ids(field)}


def _key(path: str) -> str:
    # Every manifest repeats this. The end of a file's name is random.
    return f"crc32-{PurePosixPath(path).stem[-8:]}"


class _File:
    def __init__(self, location: Location, name: str, path: str, size: int | None = None) -> None:
        self._files, self._path = location.files(name), path
        self._local = location.folder and f"{location.table_uri(name)}/{path}"
        self.size = size or self._files.size(path)
        self.is_small = self.size <= _PAYLOAD_RUN_BYTES
        # A small file takes one request, however many columns it has.
        self._whole = cache(lambda: memoryview(self._read(0, self.size)))

    def checksum(self) -> Checksum:
        start, between, columns = self.layout()
        footer = self.crc([(start, self.size)])
        return Checksum(start, footer, self.crc(between), tuple(map(self.crc, columns)))

    def layout(self) -> tuple[int, list[Span], list[list[Span]]]:
        """Where the footer starts, the spans between the columns, and each column's own."""
        if not self._path.startswith(data_path("")):
            return 0, [(0, self.size)] if self.is_small else [], []
        with reading_damaged():
            described = self._describe()
        footer_start = min(buffer.position for buffer in described.global_buffers)
        columns = [
            [(b.position, b.position + b.size) for page in column.pages for b in page.buffers]
            for column in described.columns
        ]
        if self.is_small:
            return footer_start, [(0, self.size)], columns
        taken = [(0, 0), *sorted(s for spans in columns for s in spans), (footer_start, 0)]
        gaps = [(end, start) for (_, end), (start, _) in pairwise(taken)]
        between = [(start, end) for start, end in gaps if 0 < end - start < _PAYLOAD_RUN_BYTES]
        return footer_start, between, columns

    def crc(self, spans: Iterable[Span]) -> int:
        crc = 0
        for start, end in spans:
            if self.is_small:
                crc = zlib.crc32(self._whole()[start:end], crc)
            else:
                for at in range(start, end, _READ_BYTES):
                    crc = zlib.crc32(self._read(at, min(_READ_BYTES, end - at)), crc)
        return crc

    def _describe(self) -> LanceFileMetadata:
        if self._local or not self.is_small:
            return self._files.open_reader(self._path).metadata()
        # Opening it where it lies would take two more requests.
        with NamedTemporaryFile() as copy:
            copy.write(self._whole())
            copy.flush()
            return LanceFileReader(copy.name).metadata()

    def _read(self, start: int, length: int) -> bytes:
        if self._local:  # Lance's read takes several times as long.
            with open(self._local, "rb") as file:  # noqa: PTH123
                file.seek(start)
                return file.read(length)
        return self._files.read_range(self._path, start, length) if length else b""
