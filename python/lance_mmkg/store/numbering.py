"""Row numbers. A row's number is its place among all the rows that were ever added to its table.

Lance counts only the rows that are left, and no rewrite changes their order. So the numbers of the
deleted rows are all that it takes to turn Lance's offsets into numbers.
"""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from lance_mmkg.store.location import Location
from lance_mmkg.store.side_files import DELETED, side_files


class Numbering:
    """The numbers of a table's deleted rows, as the start and the end of each run of them."""

    def __init__(self, bounds: np.ndarray | None = None) -> None:
        self.runs = np.empty((0, 2), np.int64) if bounds is None else bounds.reshape(-1, 2)

    def numbers(self, offsets: np.ndarray) -> np.ndarray:
        """The numbers of the rows at some offsets."""
        before = np.concatenate([[0], np.cumsum(np.diff(self.runs))])
        return offsets + before[np.searchsorted(self.runs[:, 0] - before[:-1], offsets, "right")]

    def count_deleted(self, rows: range) -> int:
        return int(np.diff(self.runs.clip(rows.start, rows.stop)).sum())

    def without(self, offsets: np.ndarray) -> "Numbering":
        """The numbering once the rows at these offsets are deleted too."""
        numbers = self.numbers(np.unique(offsets))
        bounds = np.concatenate([self.runs.ravel(), numbers, numbers + 1])
        # Where one run ends and the next starts, they are one.
        values, counts = np.unique(bounds, return_counts=True)
        return Numbering(values[counts == 1])

    def encode(self) -> bytes:
        return zlib.compress(np.diff(self.runs.ravel(), prepend=0).astype("<i8").tobytes())

    @classmethod
    def decode(cls, content: bytes) -> "Numbering":
        return cls(np.cumsum(np.frombuffer(zlib.decompress(content), "<i8")))


# So that a refresh reads a table's file only if rows were deleted.
_last_read: WeakKeyDictionary[Location, dict[str, tuple[str, Numbering]]] = WeakKeyDictionary()


def read_numbering(location: Location, name: str, pinned: Mapping[str, int]) -> Numbering | None:
    """A table's numbering, given its side files. None if its file is lost or damaged."""
    if not (files := side_files(pinned, DELETED)):
        return Numbering()
    path, known = files[0].path, _last_read.setdefault(location, {})
    if (last := known.get(name)) and last[0] == path:
        return last[1]
    with suppress(FileNotFoundError):
        if zlib.crc32(content := location.read(name, path)) == pinned[path]:
            known[name] = last = path, Numbering.decode(content)
            return last[1]
    return None
