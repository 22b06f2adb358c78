"""The last values of the columns that are checked and indexed, so that they need not be read back.

They are kept for one version of a table, and carried forward to the next unless that deletes rows.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from weakref import WeakKeyDictionary

import pyarrow as pa
from lance import FragmentMetadata, LanceDataset

from lance_mmkg.store.invalidation import INDEXED_COLUMNS
from lance_mmkg.store.schema import tier_columns
from lance_mmkg.store.side_files import PAYLOADS
from lance_mmkg.tabular import detached

TAIL_ROWS = 1 << 14

_COLUMN_BYTES = 2 << 20
_MOST_CHUNKS = 32
_MOST_UNCOMMITTED = 8

_Columns = dict[str, pa.ChunkedArray]

_tails: WeakKeyDictionary[LanceDataset, _Columns] = WeakKeyDictionary()
_uncommitted: OrderedDict[str, _Columns] = OrderedDict()  # By data file.


def note_written(name: str, fragments: Sequence[FragmentMetadata], rows: pa.Table) -> None:
    """Keep the values of rows that have been written as fragments, until those are committed."""
    if len(fragments) == 1 and rows.num_rows <= TAIL_ROWS:
        kinds = INDEXED_COLUMNS.get(name, {})
        indexed = [column for kind in kinds if kind != PAYLOADS for column in kinds[kind]]
        _uncommitted[fragments[0].files[0].path] = {
            column: detached(_plain(rows[column]))
            for column in (*tier_columns(name), *indexed)
            if rows[column].nbytes <= _COLUMN_BYTES
        }
        if len(_uncommitted) > _MOST_UNCOMMITTED:
            _uncommitted.popitem(last=False)


def carry_forward(
    before: LanceDataset,
    after: LanceDataset,
    added: Sequence[FragmentMetadata],
    edited: Collection[str],
) -> None:
    """Say that `after` has the rows of `before`, but for some `edited` columns, and then more."""
    tail = {c: values for c, values in _tails.get(before, {}).copy().items() if c not in edited}
    for fragment in added:
        written = _uncommitted.pop(fragment.files[0].path, {})
        tail = {column: _extended(tail.get(column), values) for column, values in written.items()}
    _tails[after] = tail


def scan_tail(
    table: LanceDataset,
    name: str,
    scan: Callable[[str, int, int], pa.Table],
    column: str,
    start: int,
    length: int,
) -> pa.Table:
    """As `scan`, which it calls only for values that are not kept."""
    if (wanted := table.count_rows() - start) > TAIL_ROWS:
        return scan(column, start, length)
    tail = _tails.setdefault(table, {})
    values = tail.get(column)
    if values is None or len(values) < wanted:
        if column not in tier_columns(name):
            return scan(column, start, length)
        values = tail[column] = _plain(scan(column, start, wanted)[column])
    return pa.table({column: values.slice(len(values) - wanted, length).combine_chunks()})


def _extended(earlier: pa.ChunkedArray | None, values: pa.ChunkedArray) -> pa.ChunkedArray:
    if earlier is None or earlier.nbytes + values.nbytes > _COLUMN_BYTES:
        return values
    both = pa.chunked_array([*earlier.chunks, *values.chunks], values.type)[-TAIL_ROWS:]
    return both if both.num_chunks <= _MOST_CHUNKS else pa.chunked_array([both.combine_chunks()])


def _plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(pa.string()) if pa.types.is_dictionary(values.type) else values
