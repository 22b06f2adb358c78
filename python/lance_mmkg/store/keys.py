"""Finding rows by key without reading a whole column for each commit."""

from math import inf
from threading import Lock
from typing import TypeAlias

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ADDRESS = "_rowaddr"
"""Lance's row address: the fragment id in the high 32 bits, the offset in the low ones."""

Keys: TypeAlias = pa.Array | pa.ChunkedArray


def by_fragment(addresses: Keys) -> dict[int, np.ndarray]:
    """For each fragment, the positions in `addresses` of its rows."""
    fragments = np.asarray(addresses) >> np.uint64(32)
    order = np.argsort(fragments, kind="stable")
    ids, starts = np.unique(fragments[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, starts[1:]), strict=False))


class KeyIndex:
    """Row addresses by the hash of one column, at 16 bytes a row.

    A fragment's keys never change, so each is read once and serves every version. Hashes only
    propose rows: the rows themselves are then read, which drops collisions and deleted rows.
    """

    def __init__(self, column: str) -> None:
        self._column = column
        self._lock = Lock()
        self._deleted: dict[int, int] = {}  # For each fragment read, how many rows it lacked.
        self._runs: list[tuple[np.ndarray, np.ndarray]] = []
        self._expected: dict[str, np.ndarray] = {}

    def expect(self, fragments: list[lance.FragmentMetadata], keys: Keys) -> None:
        """Note the keys of fragments about to be committed, which then need not be read back."""
        ends = np.cumsum([fragment.physical_rows for fragment in fragments])
        paths = (fragment.files[0].path for fragment in fragments)
        self._expected = dict(zip(paths, np.split(_hashes(keys), ends), strict=False))

    def rows(self, dataset: lance.LanceDataset, keys: Keys, columns: list[str]) -> pa.Table:
        """The rows that hold one of `keys`: their key, address and `columns`."""
        keys = pc.unique(keys).drop_null().cast(pa.string())
        columns = list(dict.fromkeys([self._column, *columns]))
        addresses = self._propose(dataset, keys) if len(keys) else []
        if not addresses:
            fields = [*map(dataset.schema.field, columns), (ADDRESS, pa.uint64())]
            return pa.schema(fields).empty_table()
        rows = dataset.to_table(
            columns=columns,
            filter=f"{ADDRESS} IN ({','.join(map(str, addresses))})",
            with_row_address=True,
        )
        return rows.filter(pc.is_in(rows[self._column], keys))

    def _propose(self, dataset: lance.LanceDataset, keys: pa.Array) -> list[int]:
        present = set(dataset.fragment_ids())
        with self._lock:
            self._cover(dataset, present)
            runs = list(self._runs)
        wanted = _hashes(keys)
        found: set[int] = set()
        for hashes, addresses in runs:
            starts, ends = hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right")
            for hit in np.flatnonzero(starts < ends):
                found.update(addresses[starts[hit] : ends[hit]].tolist())
        return sorted(address for address in found if address >> 32 in present)

    def _cover(self, dataset: lance.LanceDataset, present: set[int]) -> None:
        if self._deleted.keys() - present:
            self._forget_all_but(present)
        # Rows that were deleted when their fragment was read may live in an earlier version.
        unsure = [
            lance.LanceFragment(dataset, id_) for id_ in present if self._deleted.get(id_) != 0
        ]
        fragments = [f for f in unsure if f.num_deletions < self._deleted.get(f.fragment_id, inf)]
        if not fragments:
            return
        parts, unread = [], []
        for fragment in fragments:
            known = self._expected.pop(fragment.metadata.files[0].path, None)
            if known is None:
                unread.append(fragment)
            else:
                first = fragment.fragment_id << 32
                parts.append((known, np.arange(first, first + len(known), dtype=np.uint64)))
        if unread:
            scanner = dataset.scanner([self._column], fragments=unread, with_row_address=True)
            parts += [
                (_hashes(b[self._column]), b[ADDRESS].to_numpy()) for b in scanner.to_batches()
            ]
        # Merging only runs of like size keeps them few, at a logarithmic cost for each row.
        runs = list(self._runs)
        while runs and len(runs[-1][0]) <= 2 * sum(len(part[0]) for part in parts):
            parts.append(runs.pop())
        hashes, addresses = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = hashes.argsort()
        self._runs = [*runs, (hashes[order], addresses[order])]
        self._deleted |= {fragment.fragment_id: fragment.num_deletions for fragment in fragments}

    def _forget_all_but(self, present: set[int]) -> None:
        gone = np.fromiter(self._deleted.keys() - present, np.uint64)
        self._deleted = {id_: rows for id_, rows in self._deleted.items() if id_ in present}

        def pruned(hashes: np.ndarray, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # A commit merges only the newest fragments, which the long runs do not hold.
            if addresses.max(initial=0) >> np.uint64(32) < gone.min():
                return hashes, addresses
            kept = np.isin(addresses >> np.uint64(32), gone, invert=True)
            return hashes[kept], addresses[kept]

        self._runs = [pruned(*run) for run in self._runs]


def _hashes(keys: Keys) -> np.ndarray:
    return np.fromiter(map(hash, keys.to_pylist()), np.int64, len(keys))
