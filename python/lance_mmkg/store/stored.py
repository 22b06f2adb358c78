"""What the engine is told of a table besides its rows: the deleted ones, and its index files."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lance_mmkg.store.index_cache import IndexCache
from lance_mmkg.store.location import Location
from lance_mmkg.store.numbering import Numbering
from lance_mmkg.store.side_files import INDEX_KINDS, PAYLOADS, SideFile, side_files


class Stored(NamedTuple):
    """Implements `_native.Stored`."""

    name: str
    folder: str
    deleted: list[list[int]]
    files: list[SideFile]
    fetch: Callable[[str], Path | None] | None

    @classmethod
    def of(
        cls,
        location: Location,
        cache: IndexCache | None,
        name: str,
        numbering: Numbering | None,
        pinned: Mapping[str, int],
    ) -> "Stored":
        return cls(
            name,
            location.table_uri(name),
            numbering.runs.tolist() if numbering else [],
            side_files(pinned, *index_kinds(location)),
            partial(cache.fetch, name, pinned) if cache else None,
        )


def index_kinds(location: Location) -> list[str]:
    """The kinds of index file that serve in a place. Only local payloads can be mapped."""
    return [kind for kind in INDEX_KINDS if location.folder or kind != PAYLOADS]
