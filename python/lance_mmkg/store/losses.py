"""The account that a repair gives of what it could not bring back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lance_mmkg.store.check import Loss
from lance_mmkg.store.record import RECORDS
from lance_mmkg.store.schema import ASSETS, EDGE_KEY, MEDIA, TEXT_VECTORS, key_columns


def naming_columns(name: str) -> list[str]:
    """The columns that say which row of a table is meant, and which asset it belongs to."""
    extra = {MEDIA: ["asset_id"], TEXT_VECTORS: ["asset_id"], ASSETS: ["name"]}
    return [*key_columns(name), *extra.get(name, [])]


def row_ids(rows: pa.Table) -> list[str]:
    """How a loss names each of the rows. Nothing, if the columns for that are lost too."""
    if set(EDGE_KEY) <= set(rows.column_names):
        edges = zip(*(rows[column].to_pylist() for column in EDGE_KEY), strict=True)
        return [f"{source} -{type_}-> {target}" for source, target, type_ in edges]
    columns = [column for column in ("id", "node_id") if column in rows.column_names]
    return rows[columns[0]].to_pylist() if columns else []


@dataclass
class Losses:
    listed: list[Loss] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)
    """The media nodes that lost something, such as an edge."""
    assets: set[str] = field(default_factory=set)
    """The assets that are known to have lost something."""
    has_unknown_nodes: bool = False
    """Whether nodes were lost with no telling which assets they belonged to."""
    incomplete_assets: dict[str, str] = field(default_factory=dict)
    _unnamed: dict[str, Loss] = field(default_factory=dict)

    def add_rows(
        self, name: str, count: int, known: pa.Table, reason: str, columns: Sequence[str] = ()
    ) -> None:
        """Note lost rows, or lost `columns` of rows. `known` is what can be read of their names."""
        what = f"{count:,} {'row' if count == 1 else 'rows'}"
        what = f"{', '.join(columns)} of {what}" if columns else what
        loss = Loss(name, f"{name}: lost {what}: {reason}", count, list(columns), row_ids(known))
        self.listed.append(loss)
        if not loss.ids:
            self._unnamed[name] = loss
        for column in {"source_id", "target_id", "node_id"} & set(known.column_names):
            self.nodes.update(known[column].to_pylist())
        if "asset_id" in known.column_names:
            self.assets.update(known["asset_id"].to_pylist())
        elif name == MEDIA:
            self.has_unknown_nodes = True

    def add_versions(self, name: str, versions: Sequence[int]) -> None:
        """Note that what some commits did to a table, or to all of them, is undone."""
        if not versions:
            return
        first, last = min(versions), max(versions)
        span = f"version {first}" if first == last else f"versions {first} to {last}"
        subject = "the graph" if name == RECORDS else name
        self.add_unknown(name, f"lost what {span} changed in {subject}")

    def add_removals(self, name: str, count: int) -> None:
        description = f"{name}: lost the list of {count:,} removed rows, which are back"
        self.listed.append(Loss(name, description, count))

    def add_unknown(self, name: str, description: str) -> None:
        self.listed.append(Loss(name, f"{name}: {description}"))
        self._unnamed[name] = self.listed[-1]
        self.has_unknown_nodes |= name == MEDIA

    def identify(self, name: str, missed_ids: pa.ChunkedArray) -> None:
        """Name rows that were lost unread, from the other rows that referred to them."""
        if loss := self._unnamed.get(name):
            named = {id_ for other in self.listed if other.table == name for id_ in other.ids}
            loss.ids += [i for i in missed_ids.drop_null().unique().to_pylist() if i not in named]
