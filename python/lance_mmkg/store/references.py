"""Which nodes the ids in a column must name. For an edge, that follows from its type."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.query.media_types import TABLE_LABELS, Label, MediaTypes
from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.payloads import read_columns
from lance_mmkg.store.schema import MEDIA, TEXT_VECTORS
from lance_mmkg.store.snapshot import Snapshot


class Reference(NamedTuple):
    """A column whose values are the ids of nodes with a label."""

    table: str
    column: str
    label: Label
    types: tuple[str, ...] | None
    """The types of the rows that this is about. None if it is about all."""

    def among(self, rows: pa.Table) -> pa.Table:
        """Those of the table's rows that this is about."""
        return rows if self.types is None else rows.filter(has_type(rows, self.types))

    def named_ids(self, nodes: pa.Table) -> Keys:
        """The ids that it may name, of some rows of the label's table."""
        kinds = self.label.types
        return nodes["id"].filter(has_type(nodes, kinds)) if kinds else nodes["id"]

    @property
    def problem(self) -> str:
        """What is wrong with an id that names no such node."""
        if not self.label.types:
            return f"is not an id in {self.label.table}"
        return f"is not the id of a node with the label {self.label.name}"


@lru_cache(64)
def references(types: MediaTypes) -> tuple[Reference, ...]:
    """Every reference between the tables of a graph with these types."""
    # Any row will do for `Media`, so that most edges are checked by their ids alone.
    labels = types.labels | {name: Label(name, table) for table, name in TABLE_LABELS.items()}
    ends = defaultdict(list)
    for edge in types.edges.values():
        ends[edge.table, "source_id", labels[edge.source]].append(edge.name)
        ends[edge.table, "target_id", labels[edge.target]].append(edge.name)
    found = [
        Reference(table, column, label, None if kinds == types.of_table(table) else kinds)
        for (table, column, label), kinds in zip(ends, map(tuple, ends.values()), strict=True)
    ]
    return (*found, Reference(TEXT_VECTORS, "node_id", labels[TABLE_LABELS[MEDIA]], None))


def naming(
    base: Snapshot, types: MediaTypes, table: str, nodes: str, ids: Keys, *columns: str
) -> pa.Table:
    """The rows of `table` that name some ids of the table `nodes`: their address and `columns`."""
    by_column = defaultdict(list)
    for reference in references(types):
        if (reference.table, reference.label.table) == (table, nodes):
            by_column[reference.column].append(reference)
    schema = base.table(table).schema
    found = [pa.schema([*map(schema.field, columns), (ADDRESS, pa.uint64())]).empty_table()]
    typed = ["type"] if types.of_table(table) else []
    for column, each in by_column.items() if len(ids) else ():
        rows = read_columns(base, table, column, ids, [*columns, *typed])
        # An edge with both ends among the ids has been found already.
        rows = rows.filter(is_absent(rows[ADDRESS], pa.concat_tables(found)[ADDRESS]))
        found += [reference.among(rows).select([*columns, ADDRESS]) for reference in each]
    return pa.concat_tables(found).sort_by(ADDRESS)


def has_type(rows: pa.Table, kinds: Iterable[str]) -> pa.ChunkedArray:
    return pc.is_in(rows["type"], pa.array(kinds, pa.string()))


def is_absent(values: Keys, others: Keys) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(values, others))
