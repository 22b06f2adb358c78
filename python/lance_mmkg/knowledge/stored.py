"""Reading a graph's media an asset at a time, without its payloads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.models.detector import DETECTOR_MODEL
from lance_mmkg.models.names import NAME_MODEL
from lance_mmkg.store import MEDIA, SEMANTIC_EDGES, TEMPORAL_EDGES, TEXT_VECTORS, GraphStore


class Node(NamedTuple):
    id: str
    type: str
    start: float
    end: float
    text: str | None
    has_payload: bool
    has_text_vector: bool
    has_entities: bool
    """Whether a model has linked it to something. Tags do not count."""
    clip_id: str | None


@dataclass(frozen=True)
class StoredAsset:
    """An asset's nodes in time order. Nodes appended without an asset share the id None."""

    id: str | None
    nodes: list[Node]

    def playable(self, node_type: str) -> list[Node]:
        return [node for node in self.nodes if node.type == node_type and node.has_payload]

    def scenes(self) -> list[list[Node]]:
        """The frames of each clip. A photo is a scene by itself."""
        scenes = defaultdict(list)
        for frame in self.playable("IMAGE"):
            scenes[frame.clip_id or frame.id].append(frame)
        return list(scenes.values())


def stored_assets(graph: GraphStore, asset_ids: Sequence[str] | None) -> Iterator[StoredAsset]:
    """The given assets, or all. The graph's tables are read once."""
    nodes = _nodes(graph)
    if asset_ids is not None:
        nodes = nodes.filter(pc.is_in(nodes["asset_id"], pa.array(asset_ids, pa.string())))
    nodes = nodes.sort_by([(column, "ascending") for column in ("asset_id", "start", "id")])
    offset = 0
    for group in pc.value_counts(nodes["asset_id"]).to_pylist():
        rows = nodes.slice(offset, group["counts"]).drop_columns("asset_id").to_pylist()
        yield StoredAsset(group["values"], [Node(**row) for row in rows])
        offset += len(rows)


def _nodes(graph: GraphStore) -> pa.Table:
    columns = ["id", "type", "start_time", "end_time", "text", "asset_id", "blob_data"]
    media = graph.table(MEDIA).to_table(columns)
    ids, types = media["id"], media["type"].cast(pa.string())

    embedded = pa.array([], pa.string())
    if graph.text_model is not None:
        embedded = graph.table(TEXT_VECTORS).to_table(["node_id"])["node_id"]
    links = graph.table(SEMANTIC_EDGES).to_table(["source_id", "origin"])
    linked = links.filter(pc.field("origin").isin([DETECTOR_MODEL, NAME_MODEL]))["source_id"]
    edges = graph.table(TEMPORAL_EDGES).to_table(["source_id", "target_id", "type"])
    parts = edges.filter(pc.equal(edges["type"], "PART_OF"))

    return pa.table(
        {
            "asset_id": media["asset_id"],
            "id": ids,
            "type": types,
            "start": _seconds(media["start_time"]),
            "end": _seconds(media["end_time"]),
            "text": media["text"],
            "has_payload": pc.greater(pc.struct_field(media["blob_data"], "size"), 0),
            "has_text_vector": pc.is_in(ids, embedded),
            "has_entities": pc.is_in(ids, linked),
            "clip_id": parts["target_id"].take(pc.index_in(ids, parts["source_id"])),
        }
    )


def _seconds(times: pa.ChunkedArray) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy() / 1e6
