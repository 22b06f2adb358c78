"""Rows of media nodes, and the place where new ones wait for the enrichers."""

import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from typing import IO, Any

Row = dict[str, Any]

_NODE_IDS = uuid.UUID("0a4be7c2-91d3-4f6e-b5a8-27c3d90e4f11")


def media_node(
    asset_id: str | None,
    url: str | None,
    node_type: str,
    start: float,
    end: float,
    payload: bytes,
    codec: str,
    size: tuple[int, int] | None = None,
    text: str | None = None,
    maker: str | None = None,
) -> Row:
    """A row of `MediaNodes`. The same part of the same asset has the same id, whenever it is made.

    `maker` tells a segment with no text from another of the same time.
    """
    node_id = uuid.uuid5(_NODE_IDS, f"{asset_id} {node_type} {start} {end} {text or maker}")
    resolution = "{}x{}".format(*size) if size else None
    return {
        "id": str(node_id),
        "type": node_type,
        "blob_data": payload,
        "embedding": None,
        "start_time": start,
        "end_time": end,
        "metadata": {"resolution": resolution, "codec": codec, "source_url": url},
        "asset_id": asset_id,
        "text": text,
    }


def region_node(
    frame_id: str,
    asset_id: str | None,
    node_type: str,
    times: tuple[float, float],
    box: Sequence[float],
    confidence: float,
    text: str | None,
) -> Row:
    """A region's row of `MediaNodes`, with as much of its box as lies in the frame."""
    x, y, width, height = map(float, box)
    left, top, right, bottom = (min(max(at, 0.0), 1.0) for at in (x, y, x + width, y + height))
    return {
        "id": str(uuid.uuid5(_NODE_IDS, f"{frame_id} {node_type} {x} {y} {width} {height} {text}")),
        "type": node_type,
        "start_time": times[0],
        "end_time": times[1],
        "asset_id": asset_id,
        "text": text,
        "box": {"x": left, "y": top, "width": right - left, "height": bottom - top},
        "confidence": float(confidence),
    }


def temporal_edge(source: str, target: str, edge_type: str) -> Row:
    """A row of `TemporalEdges`."""
    return {"source_id": source, "target_id": target, "type": edge_type}


class Spool:
    """Rows in a temporary file that has no name, so that memory does not grow with the asset."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets: dict[str, int] = {}

    def add(self, row: Row) -> None:
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        self._offsets[row["id"]] = self._file.seek(0, os.SEEK_END)
        pickle.dump(row, self._file)

    def get(self, node_id: str) -> Row:
        assert self._file
        self._file.seek(self._offsets[node_id])
        return pickle.load(self._file)

    def remove(self, node_id: str) -> None:
        del self._offsets[node_id]

    def close(self) -> None:
        if self._file:
            self._file.close()

    def __contains__(self, node_id: str) -> bool:
        return node_id in self._offsets

    def __iter__(self) -> Iterator[Row]:
        return map(self.get, self._offsets)
