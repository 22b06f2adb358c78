"""Removing assets, nodes and edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import Edits
from lance_mmkg.store.ids import Id
from lance_mmkg.store.keys import ADDRESS, Keys, joined
from lance_mmkg.store.mentions import forget_entities, forget_people, outdated_mentions
from lance_mmkg.store.references import has_type, is_absent, naming
from lance_mmkg.store.regions import regions_only_of
from lance_mmkg.store.resolving import resolve_asset
from lance_mmkg.store.rows import key_tuples, repeats
from lance_mmkg.store.schema import (
    ASSETS,
    EDGE_KEY,
    ENTITIES,
    MEDIA,
    NODE_TABLES,
    SEMANTIC_EDGES,
    TEMPORAL_EDGES,
    TEXT_VECTORS,
)
from lance_mmkg.store.updates import find_rows


def remove_assets(draft: Draft, ids_or_names: Sequence[Id]) -> None:
    edits = Edits(draft)
    assets = [resolve_asset(edits.base, asset) for asset in ids_or_names]
    _delete(edits, {ASSETS: pa.array(assets, pa.string())})


@dataclass
class Deletion:
    """The step that deletes nodes with their edges and regions, and assets with their media."""

    ids: list[str]
    table: str | None
    """Where the ids lie. With none, each must name a node in just one table."""

    def apply(self, draft: Draft) -> None:
        edits, wanted = Edits(draft), pa.array(self.ids, pa.string())
        tables = [self.table] if self.table else NODE_TABLES
        found = {name: edits.base.rows(name, "id", wanted)["id"] for name in tables}
        named = joined(*found.values())
        for id_ in wanted.filter(is_absent(wanted, named))[:1].to_pylist():
            raise NotFoundError(
                f"no node{f' in {self.table}' if self.table else ''} has the id {id_!r}"
            )
        for id_ in named.filter(repeats(named))[:1].to_pylist():
            holders = " and ".join(name for name, ids in found.items() if id_ in ids.to_pylist())
            raise InvalidInputError(f"{holders} each have the id {id_!r}; say which table is meant")
        _delete(edits, found)


@dataclass
class Unlinking:
    """The step that deletes edges, and every other edge with the same ends and type."""

    edges: list[pa.Table]

    def apply(self, draft: Draft) -> None:
        edits, edges = Edits(draft), pa.concat_tables(self.edges)
        is_temporal = has_type(edges, edits.types.of_table(TEMPORAL_EDGES))
        for name, mask in ((TEMPORAL_EDGES, is_temporal), (SEMANTIC_EDGES, pc.invert(is_temporal))):
            edits[name].delete(find_rows(edits.base, name, edges.filter(mask))[ADDRESS])
        edits.apply()


def _delete(edits: Edits, ids: Mapping[str, Keys]) -> None:
    """Delete nodes, given by table, with the rows that name them and the names read from them."""
    base, types = edits.base, edits.types
    assets, media, entities = (ids.get(n, pa.array([], pa.string())) for n in NODE_TABLES)
    of_assets = base.rows(MEDIA, "asset_id", assets, ["id"])
    regions = regions_only_of(base, joined(media, of_assets["id"]))
    regions = regions.filter(is_absent(regions, of_assets["id"]))
    alone = base.rows(MEDIA, "id", joined(media, regions), ["text"])
    nodes = {
        ASSETS: base.rows(ASSETS, "id", assets),
        MEDIA: pa.concat_tables(rows.select(["id", ADDRESS]) for rows in (of_assets, alone)),
        ENTITIES: base.rows(ENTITIES, "id", entities),
    }
    edges = []
    for name, rows in nodes.items():
        edits[name].delete(rows[ADDRESS])
        for table in (TEMPORAL_EDGES, TEXT_VECTORS):
            edits[table].delete(naming(base, types, table, name, rows["id"])[ADDRESS])
        edges.append(naming(base, types, SEMANTIC_EDGES, name, rows["id"], *EDGE_KEY, "origin"))
    lost = pa.concat_tables(edges)
    edits[SEMANTIC_EDGES].delete(lost[ADDRESS])
    erased = {id_: (text, None) for id_, text in key_tuples(alone, ["id", "text"])}
    said = [
        lost.filter(pc.is_in(lost["source_id"], of_assets["id"])),
        outdated_mentions(base, erased),
    ]
    forget_entities(edits, pa.concat_tables(rows.select(lost.column_names) for rows in said))
    forget_people(edits, lost)
    edits.apply()
