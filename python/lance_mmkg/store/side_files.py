"""The names of the files that the store keeps beside a table's rows. A name says what is inside."""

import re
from collections.abc import Iterable
from functools import lru_cache
from secrets import token_hex
from typing import NamedTuple

SIDE_FILES = "_side"
"""A table's folder for the files that the store derives from its rows, and a record pins."""

TIER, CODES, PAYLOADS, WORDS = "tier", "codes", "payloads", "words"
INDEX_KINDS = (TIER, CODES, PAYLOADS, WORDS)

DELETED = "deleted"
"""The kind of file that lists the numbers of a table's deleted rows."""

_NAME = re.compile(rf"{SIDE_FILES}/([a-z]+)-(\d+)-(\d+)-(\d+)-(\d+)-[0-9a-f]+")


class SideFile(NamedTuple):
    """A file about the rows whose numbers lie from `start` to `end`."""

    kind: str
    start: int
    end: int
    deleted: int
    """How many of those had been deleted when it was written."""
    version: int
    """The version of the graph that it was written for."""
    path: str

    @classmethod
    def new(cls, kind: str, rows: range, deleted: int, version: int) -> "SideFile":
        path = f"{SIDE_FILES}/{kind}-{rows.start}-{rows.stop}-{deleted}-{version}-{token_hex(4)}"
        return cls(kind, rows.start, rows.stop, deleted, version, path)

    @property
    def rows(self) -> range:
        return range(self.start, self.end)


def side_files(paths: Iterable[str], *kinds: str) -> list[SideFile]:
    """The files of some kinds, in the order of their rows."""
    return sorted(file for file in map(_parsed, paths) if file and file.kind in kinds)


@lru_cache(4096)  # Every commit asks about every file.
def _parsed(path: str) -> SideFile | None:
    if not (name := _NAME.fullmatch(path)):
        return None
    return SideFile(name[1], int(name[2]), int(name[3]), int(name[4]), int(name[5]), path)
