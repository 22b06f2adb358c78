"""Finding rows by key, through the engine's indexes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from lance import LanceDataset

from lance_mmkg import _native
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.query.media_types import MediaTypes
from lance_mmkg.store.numbering import Numbering, read_numbering
from lance_mmkg.store.schema import schemas, tier_columns
from lance_mmkg.store.stored import Stored
from lance_mmkg.store.tails import scan_tail

if TYPE_CHECKING:
    from lance_mmkg.store.snapshot import Snapshot

_SCHEMAS = {
    name: pa.schema(map(schema.field, tier_columns(name))) for name, schema in schemas(1).items()
}


class _KeySource(LanceSource):
    """The indexed columns of a table. It must not hold the snapshot, which holds it."""

    def __init__(self, name: str, dataset: LanceDataset) -> None:
        self._name, self.dataset, self.schema = name, dataset, _SCHEMAS[name]

    def scan(self, column: str, start: int, length: int) -> pa.Table:
        return scan_tail(self.dataset, self._name, super().scan, column, start, length)


class KeyTable(NamedTuple):
    """The engine's table for one version of a Lance table, with some side files."""

    dataset: LanceDataset
    pinned: Mapping[str, int]
    table: _native.Table


def find_offsets(snapshot: "Snapshot", name: str, column: str, keys: pa.Array) -> list[int]:
    """Where the rows whose `column` holds one of `keys` lie among the table's, ascending."""
    pinned = {name: snapshot.record.side_files.get(name, {})}
    for nodes in _named_tables(snapshot.record.types, name, column) if pinned[name] else ():
        pinned[nodes] = snapshot.record.side_files.get(nodes, {})
    numberings = {each: read_numbering(snapshot.location, each, pinned[each]) for each in pinned}
    # The index files of edges hold the numbers of nodes.
    if None in numberings.values():
        pinned, numberings = {name: {}}, {name: None}
    own, *named = (_table(snapshot, each, numberings[each], pinned[each]) for each in pinned)
    return own.find(column, keys, named)


def _named_tables(types: MediaTypes, name: str, column: str) -> set[str]:
    """The tables whose ids a column may hold, if it is an end of edges."""
    edges = [edge for edge in types.edges.values() if edge.table == name]
    ends = {"source_id": [e.source for e in edges], "target_id": [e.target for e in edges]}
    return {types.labels[label].table for label in ends.get(column, ())}


def _table(
    snapshot: "Snapshot", name: str, numbering: Numbering | None, pinned: Mapping[str, int]
) -> _native.Table:
    dataset, known = snapshot.table(name), snapshot.key_tables.get(name)
    if known is None or known.dataset is not dataset or known.pinned != pinned:
        stored = Stored.of(snapshot.location, snapshot.cache, name, numbering, pinned)
        table = _native.Table(_KeySource(name, dataset), None, stored)
        known = snapshot.key_tables[name] = KeyTable(dataset, pinned, table)
    return known.table
