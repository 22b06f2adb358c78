"""Rewriting neighbouring fragments as one, and choosing the small ones that a commit merges."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from lance import FragmentMetadata, LanceDataset, LanceFragment
from lance.fragment import write_fragments

from lance_mmkg.store.checksums import (
    DamageError,
    Origin,
    fragment_files,
    require_intact,
    with_checksums,
)
from lance_mmkg.store.location import Location
from lance_mmkg.store.nearest import indexed_fragments
from lance_mmkg.store.payloads import changed_payloads, read_rows

MERGED_BYTES = 256 << 20
"""The most that one commit rewrites of a table. A fragment of this size is no longer small."""

# A merge must make its largest fragment this many times larger, so each row is rewritten only a
# few times. Earlier versions keep the old files, so fragments that hold payloads wait longer.
_LEAST_GROWTH, _MOST_GROWTH = 8, 48
_BYTES_PER_GROWTH = 2 << 10


def file_bytes(fragment: FragmentMetadata) -> int:
    return sum(file.file_size_bytes or 0 for file in fragment.files)


def verify_fragment(location: Location, name: str, fragment: FragmentMetadata) -> None:
    """Raise `DamageError` if anything but a payload has changed in a fragment."""
    for path in fragment_files([fragment]):
        require_intact(location, name, fragment, path, None)


def write_fragment(table: LanceDataset, batches: Iterable[pa.RecordBatch]) -> FragmentMetadata:
    """Write rows as a single fragment that no version lists yet."""
    failures = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
        except Exception as error:
            failures.append(error)  # Lance would report it as its own, with a traceback as text.
            raise

    try:
        reader = pa.RecordBatchReader.from_batches(table.schema, watched())
        (fragment,) = write_fragments(reader, table, max_rows_per_file=2**32 - 1)
    except (OSError, ValueError) as error:
        raise (failures or [error])[0] from None
    return fragment


def merge(
    name: str, table: LanceDataset, sources: Sequence[FragmentMetadata]
) -> tuple[FragmentMetadata, Origin]:
    """Write the live rows of verified fragments as one, in their order."""

    def rows() -> Iterator[pa.RecordBatch]:
        for batch in read_rows(name, table, [source.id for source in sources]):
            if pc.any(changed_payloads(name, batch)).as_py():
                raise DamageError(f"{name}: a payload has changed since it was written")
            yield batch

    return write_fragment(table, rows()), Origin(table.version, sources[0].id, sources[-1].id)


def merge_tail(
    location: Location, name: str, table: LanceDataset, touched: set[int]
) -> tuple[list[int], list[FragmentMetadata]]:
    """Merge a table's last fragments, if enough small ones have piled up since those `touched`.

    Gives the ids of the old fragments and the new one, or nothing. New fragments go to the end of
    a table, so merging only its end keeps the rows in order.
    """
    run = _mergeable_tail(table, touched)
    # A compact that is rewriting these fragments would have to start again.
    if not run or location.is_being_maintained():
        return [], []
    run = _mergeable_tail(table, touched | indexed_fragments(table))
    for fragment in run[::-1]:
        try:
            verify_fragment(location, name, fragment)
        except DamageError:
            # It stays as it is for `check` to find, and those after it merge as usual.
            return merge_tail(location, name, table, touched | {fragment.id})
    if not run or location.free_bytes() < 8 * sum(map(file_bytes, run)):
        return [], []
    try:
        merged, origin = merge(name, table, run)
    except DamageError:
        return [], []
    return [fragment.id for fragment in run], [with_checksums(location, name, merged, origin)]


def _mergeable_tail(table: LanceDataset, barriers: set[int]) -> list[FragmentMetadata]:
    """The longest run at the table's end that is worth merging."""
    tail: list[FragmentMetadata] = []
    total = largest = length = 0
    for id_ in reversed(list(table.fragment_ids())):
        fragment = LanceFragment(table, id_).metadata
        size = file_bytes(fragment)
        total, largest = total + size, max(largest, size)
        growth = min(max(largest // _BYTES_PER_GROWTH, _LEAST_GROWTH), _MOST_GROWTH)
        if id_ in barriers or max(total, growth * largest) > MERGED_BYTES:
            break
        tail.append(fragment)
        if total >= growth * largest > 0:
            length = len(tail)
    return tail[:length][::-1]
