"""Assets that are in a graph already, read from their payloads."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.enrichers.asset import Asset, Node, Recording
from lance_mmkg.enrichers.nodes import Row
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, read_channels
from lance_mmkg.media.source import Source
from lance_mmkg.store import MEDIA, SEMANTIC_EDGES, TEMPORAL_EDGES, GraphStore

_LONGEST_GAP_SECONDS = 1


class StoredAsset(Asset):
    """`row` is its row of `Assets`, which appended nodes may lack."""

    def __init__(
        self, graph: GraphStore, id: str | None, row: Row | None, nodes: list[Node]
    ) -> None:
        super().__init__(id, row["source_url"] if row else None, nodes)
        self.row = row
        self._graph = graph
        # Nodes without an asset share no timeline.
        segments = [node for node in self._of_type("AUDIO_SEGMENT") if node.size]
        self._runs = [] if id is None else _runs(self.clips or _without_overlays(segments))

    @cached_property
    def duration(self) -> float:
        return max(node.end for node in self.nodes.values())

    @cached_property
    def file(self) -> Path | None:
        if self.row and self.url and self.url.startswith("file:///"):
            path = Path(unquote(self.url.removeprefix("file://"), errors="surrogateescape"))
            with suppress(OSError):
                if path.is_file() and _sha256(path) == self.row["content_hash"]:
                    return path
        return None

    @cached_property
    def recordings(self) -> list[Recording]:
        return [Recording(run[0].start, partial(self._sound_of, run)) for run in self._runs]

    def _stored(self, node: Node) -> bytes:
        return self._graph.payloads([node.id])[0] or b""

    def _sound_of(self, run: Sequence[Node]) -> Iterator[np.ndarray]:
        """The nodes' channels, each node placed by its own times so that no drift adds up."""
        position = 0
        for node in run:
            start, end = (round((t - run[0].start) * SAMPLE_RATE) for t in (node.start, node.end))
            sound = SoundReader(read_channels(Source(self._stored(node))))
            samples = sound.read_until((end - start) / SAMPLE_RATE, pad=False)
            samples = samples[:, max(position - start, 0) :]
            yield np.zeros((len(samples), max(start - position, 0)), np.float32)
            yield samples
            position = max(start, position) + samples.shape[1]


def stored_assets(graph: GraphStore, asset_ids: Sequence[str] | None) -> Iterator[StoredAsset]:
    """The given assets, or all. The graph's tables are read once."""
    described = {row["id"]: row for row in graph.assets().to_pylist()}
    nodes, origins = _nodes(graph), _origins(graph)
    if asset_ids is not None:
        nodes = nodes.filter(pc.is_in(nodes["asset_id"], pa.array(asset_ids, pa.string())))
    nodes, offset = nodes.sort_by("asset_id"), 0
    for group in pc.value_counts(nodes["asset_id"]).to_pylist():
        rows = nodes.slice(offset, group["counts"]).drop_columns("asset_id").to_pylist()
        own = [Node(**row, origins=origins.pop(row["id"], set())) for row in rows]
        yield StoredAsset(graph, group["values"], described.get(group["values"]), own)
        offset += len(rows)


def _without_overlays(segments: list[Node]) -> list[Node]:
    """Less those that lie across a sound file's own segments, which may have more channels."""
    starts, kept = {node.start for node in segments}, list[Node]()
    for node in sorted(segments, key=lambda node: (node.start, -node.size)):
        if not (kept and node.start < kept[-1].end and kept[-1].end in starts):
            kept.append(node)
    return kept


def _runs(nodes: Sequence[Node]) -> list[list[Node]]:
    """Nodes that follow on from each other. Appended ones may be hours or years apart."""
    runs: list[list[Node]] = []
    end = -np.inf
    for node in nodes:
        if node.start - end > _LONGEST_GAP_SECONDS:
            runs.append([])
        runs[-1].append(node)
        end = max(end, node.end)
    return runs


def _nodes(graph: GraphStore) -> pa.Table:
    columns = ["id", "type", "start_time", "end_time", "text", "asset_id", "blob_data"]
    media = graph.table(MEDIA).to_table(columns)
    edges = graph.table(TEMPORAL_EDGES).to_table(["source_id", "target_id", "type"])
    parts = edges.filter(pc.equal(edges["type"], "PART_OF"))
    return pa.table(
        {
            "asset_id": media["asset_id"],
            "id": media["id"],
            "type": media["type"].cast(pa.string()),
            "start": _seconds(media["start_time"]),
            "end": _seconds(media["end_time"]),
            "text": media["text"],
            "size": pc.struct_field(media["blob_data"], "size").fill_null(0),
            "clip_id": parts["target_id"].take(pc.index_in(media["id"], parts["source_id"])),
        }
    )


def _origins(graph: GraphStore) -> dict[str, set[str]]:
    links = graph.table(SEMANTIC_EDGES).to_table(["source_id", "origin"]).drop_null()
    origins = defaultdict(set)
    for link in links.group_by(links.column_names).aggregate([]).to_pylist():
        origins[link["source_id"]].add(link["origin"])
    return origins


def _seconds(times: pa.ChunkedArray) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy() / 1e6


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
