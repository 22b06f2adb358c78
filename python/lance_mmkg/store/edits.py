"""Changes to one table's rows, gathered into a single Lance operation."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from lance import FragmentMetadata, LanceFragment, LanceOperation
from lance.fragment import write_fragments

from lance_mmkg.store.commit import Draft, fragment_files
from lance_mmkg.store.keys import ADDRESS, Keys, by_fragment
from lance_mmkg.store.snapshot import Snapshot


def write_rows(base: Snapshot, name: str, rows: pa.Table) -> list[FragmentMetadata]:
    """Write rows as fragments that no version lists yet."""
    return write_fragments(rows, base.table(name)) if rows.num_rows else []


@dataclass
class TableEdit:
    base: Snapshot
    name: str
    added: list[FragmentMetadata] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)
    _updated: list[FragmentMetadata] = field(default_factory=list)
    _updated_fields: list[int] = field(default_factory=list)

    def delete(self, addresses: Keys) -> None:
        """Mark rows deleted. A fragment with none left is dropped."""
        offsets = np.asarray(addresses) & np.uint64(0xFFFFFFFF)
        for id_, rows in by_fragment(addresses).items():
            remaining = LanceFragment(self.base.table(self.name), id_).delete_rows(offsets[rows])
            if remaining is None:
                self.dropped.append(id_)
            else:
                self._updated.append(remaining)

    def set_column(self, addresses: Keys, column: str, values: Iterable[object]) -> None:
        """Rewrite one column of the rows' fragments, leaving the payloads where they are."""
        table = self.base.table(self.name)
        new = pa.table(
            {ADDRESS: addresses, column: pa.array(values, table.schema.field(column).type)}
        )
        for id_, rows in by_fragment(addresses).items():
            fragment, self._updated_fields = LanceFragment(table, id_).update_columns(
                new.take(rows), ADDRESS
            )
            self._updated.append(fragment)

    def apply(self, draft: Draft) -> None:
        self.base.location.flush(self.name, fragment_files([*self.added, *self._updated]))
        if self._updated or self.dropped:
            operation = LanceOperation.Update(
                removed_fragment_ids=self.dropped,
                updated_fragments=self._updated,
                new_fragments=self.added,
                fields_modified=self._updated_fields,
                update_mode="rewrite_columns" if self._updated_fields else "",
            )
            draft.apply(self.name, operation)
        elif self.added:
            draft.apply(self.name, LanceOperation.Append(self.added))
