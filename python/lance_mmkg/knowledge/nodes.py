"""Rows that ingest and `enrich` must make alike."""

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from lance_mmkg.knowledge.speech import Utterance

Row = dict[str, Any]

_NODE_IDS = uuid.UUID("0a4be7c2-91d3-4f6e-b5a8-27c3d90e4f11")


class Span(NamedTuple):
    """A node and its times, in seconds."""

    id: str
    start: float
    end: float


def media_node(
    asset_id: str,
    url: str | None,
    node_type: str,
    start: float,
    end: float,
    payload: bytes,
    codec: str,
    size: tuple[int, int] | None = None,
    text: str | None = None,
) -> Row:
    """A row of `MediaNodes`. The same part of the same asset has the same id, whoever makes it."""
    node_id = uuid.uuid5(_NODE_IDS, f"{asset_id} {node_type} {start} {end} {text}")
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


def sound_node(asset_id: str, url: str | None, sound: Utterance) -> Row:
    """An `AUDIO_SEGMENT`, with its transcript if it has one."""
    times, text = (sound.start, sound.end), sound.text or None
    return media_node(asset_id, url, "AUDIO_SEGMENT", *times, sound.wav, "pcm_s16le", text=text)


def speech_edges(speech: Sequence[Span], clips: Sequence[Span]) -> list[Row]:
    """`PART_OF` each clip that an utterance overlaps, or the last if the sound outlasts them."""
    starts, ends = [clip.start for clip in clips], [clip.end for clip in clips]
    edges = []
    for said in speech:
        first = min(bisect_right(ends, said.start), len(clips) - 1)
        for clip in clips[first : bisect_left(starts, said.end)]:
            edges.append({"source_id": said.id, "target_id": clip.id, "type": "PART_OF"})
    return edges
