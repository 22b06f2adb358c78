"""The step that gives stored rows other values."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, NotFoundError, StoreError
from lance_mmkg.store.boxes import REGION_COLUMNS, region_problems
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import Edits
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.mentions import forget_texts
from lance_mmkg.store.payloads import read_columns
from lance_mmkg.store.references import has_type, is_absent, references
from lance_mmkg.store.rows import Key, first_true, key_tuples, repeats, shown_key
from lance_mmkg.store.schema import ASSETS, MEDIA, TEXT_VECTORS, row_key
from lance_mmkg.store.snapshot import Snapshot


@dataclass
class Update:
    """New values for the rows of one table. Of two for one row and column, the later counts."""

    table: str
    values: dict[str, list[pa.Table]] = field(default_factory=dict)
    """By column, rows that hold a key and a value."""
    keys: list[pa.Table] = field(default_factory=list)
    """The keys of all the rows that were named, which must exist."""

    def add(self, rows: pa.Table, given: dict[str, Sequence[bool] | None]) -> None:
        """`given` has the columns to set, each with the rows that give it if not all do."""
        key = row_key(self.table)
        self.keys.append(rows.select(key))
        for column, mask in given.items():
            values = rows.select([*key, column])
            self.values.setdefault(column, []).append(values.filter(mask) if mask else values)

    def apply(self, draft: Draft) -> None:
        draft.add_later_columns(self.table, self.values)
        edits = Edits(draft)
        table, key = edits.base.table(self.table), row_key(self.table)
        for column, parts in self.values.items():
            if column not in table.schema.names or table.schema.field(column) != parts[0].field(
                column
            ):
                raise StoreError(f"the column {column!r} of {self.table} was dropped or replaced")
        is_timed = self.table == MEDIA and {"start_time", "end_time"} & self.values.keys()
        columns = {*self.values, *(("start_time", "end_time") if is_timed else ())}
        if is_boxed := self.table == MEDIA and self.values.keys() & REGION_COLUMNS:
            columns |= {*REGION_COLUMNS} & {*table.schema.names}
        old = find_rows(edits.base, self.table, pa.concat_tables(self.keys), sorted(columns))
        new = old
        for column, parts in self.values.items():
            new = _overlaid(new, pa.concat_tables(parts), key, column)
        changed = [column for column in self.values if not new[column].equals(old[column])]
        if not changed:
            return
        if is_timed:
            _check_times(new)
        for row, problem in region_problems(new) if is_boxed else ():
            raise InvalidInputError(f"{MEDIA} id {new['id'][row].as_py()!r}: {problem}")
        if self.table == ASSETS and "content_hash" in changed:
            _check_hashes(edits.base, new)
        if "type" in changed:
            _check_types(edits, self.table, new)
        edits[self.table].set_columns(new.select([ADDRESS, *changed]))
        if self.table == MEDIA:
            _keep_text_vectors_true(edits, old, new, changed)
        edits.apply()


def find_rows(
    base: Snapshot, name: str, keys: pa.Table, columns: Sequence[str] = (), must_exist: bool = True
) -> pa.Table:
    """The rows that have one of `keys`: their key, address and `columns`."""
    key = row_key(name)
    rows = read_columns(base, name, key[0], keys[key[0]], [*key, *columns])
    wanted, found = dict.fromkeys(key_tuples(keys, key)), key_tuples(rows, key)
    if must_exist and (unknown := wanted.keys() - set(found)):
        first = next(each for each in wanted if each in unknown)
        raise NotFoundError(f"{name} has no {shown_key(first)}")
    return rows.filter(pa.array([each in wanted for each in found], pa.bool_()))


def _overlaid(rows: pa.Table, values: pa.Table, key: list[str], column: str) -> pa.Table:
    """Rows with `values` in one column, where those have their key."""
    places: dict[Key, int] = {k: n for n, k in enumerate(key_tuples(values, key), rows.num_rows)}
    picks = [places.get(each, n) for n, each in enumerate(key_tuples(rows, key))]
    both = pa.chunked_array([*rows[column].chunks, *values[column].chunks], rows[column].type)
    return rows.set_column(rows.column_names.index(column), rows.field(column), both.take(picks))


def _check_times(nodes: pa.Table) -> None:
    if (row := first_true(pc.less(nodes["end_time"], nodes["start_time"]))) is not None:
        id_ = nodes["id"][row].as_py()
        raise InvalidInputError(f"{MEDIA} id {id_!r}: end_time would be before start_time")


def _check_hashes(base: Snapshot, assets: pa.Table) -> None:
    holders = base.rows(ASSETS, "content_hash", assets["content_hash"], ["id"])
    others = holders.filter(is_absent(holders["id"], assets["id"]))
    both = pa.concat_tables(rows.select(["id", "content_hash"]) for rows in (others, assets))
    if (row := first_true(repeats(both["content_hash"]))) is not None:
        id_ = both["id"][row].as_py()
        raise InvalidInputError(f"{ASSETS} id {id_!r}: another asset has that content_hash")


def _check_types(edits: Edits, name: str, nodes: pa.Table) -> None:
    """A node may not take a type that its edges do not allow."""
    if (row := first_true(pc.invert(has_type(nodes, edits.types.of_table(name))))) is not None:
        raise InvalidInputError(f"the type {nodes['type'][row].as_py()} is no longer declared")
    for reference in references(edits.types):
        column, label = reference.column, reference.label
        if label.table != name or not label.types:
            continue
        unfit = nodes["id"].filter(pc.invert(has_type(nodes, label.types)))
        edges = reference.among(edits.base.rows(reference.table, column, unfit, ["type"]))
        for id_, edge_type in key_tuples(edges[:1], [column, "type"]):
            raise InvalidInputError(
                f"{name} id {id_!r} must keep the label {label.name}, which its {edge_type} edge "
                "needs; unlink that first"
            )


def _keep_text_vectors_true(edits: Edits, old: pa.Table, new: pa.Table, changed: list[str]) -> None:
    if "text" in changed:
        ids, texts = old["id"].to_pylist(), (rows["text"].to_pylist() for rows in (old, new))
        edited = zip(ids, *texts, strict=True)
        forget_texts(edits, {id_: (was, now) for id_, was, now in edited if was != now})
    if "asset_id" in changed:
        vectors = edits.base.rows(TEXT_VECTORS, "node_id", new["id"])
        assets = new["asset_id"].take(pc.index_in(vectors["node_id"], new["id"]))
        edits[TEXT_VECTORS].set_column(vectors[ADDRESS], "asset_id", assets.to_pylist())
