"""Cut a film from a graph's stored bytes."""

import os
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.compute as pc

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.errors import InvalidInputError, MediaError, NotFoundError
from lance_mmkg.store import MEDIA, TEMPORAL_EDGES, GraphStore
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.store.schema import EDGE_KEY

_MP4_SUFFIXES = (".mp4", ".m4v", ".mov", "")


@dataclass(frozen=True)
class Supercut:
    """A film that has been written."""

    path: Path
    parts: int
    duration: float
    """In seconds: the sum of its parts."""
    copied: bool
    """Whether the pictures were copied as they are stored, with no re-encoding."""


def supercut(graph: GraphStore, node_ids: Sequence[Id], path: str | os.PathLike[str]) -> Supercut:
    """Join nodes, in the order given, into an MP4 file. See `MediaGraph.supercut`."""
    from lance_mmkg.media.join import join

    path = Path(path)
    if path.suffix.lower() not in _MP4_SUFFIXES or path.is_dir():
        raise InvalidInputError(f"a supercut is an MP4 file, so {path} should end in .mp4")
    graph = graph.snapshot()
    parts = _parts(graph, as_ids(node_ids))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A failure must not leave half a film, nor destroy an earlier one.
    unfinished = path.with_name(f".{uuid.uuid4()}.mp4")
    try:
        unfinished.touch()
        duration, copied = join(parts, partial(_payload, graph), unfinished)
        unfinished.replace(path)
    except OSError as error:
        raise MediaError(f"cannot write {path}: {error.strerror}") from error
    finally:
        unfinished.unlink(missing_ok=True)
    return Supercut(path, len(parts), duration, copied)


def _parts(graph: GraphStore, node_ids: list[str]) -> list[str]:
    """Each node, or the clips that it is part of. Neighbours in one clip show it once."""
    if not node_ids:
        raise InvalidInputError("a supercut needs at least one node")
    edges = graph.table(TEMPORAL_EDGES).to_table(
        list(EDGE_KEY), pc.field("source_id").isin(node_ids)
    )
    wholes = defaultdict(list)
    for edge in edges.to_pylist():
        if edge["type"] == "PART_OF":
            wholes[edge["source_id"]].append(edge["target_id"])
    wanted = pc.field("id").isin([*node_ids, *edges["target_id"].to_pylist()])
    nodes = graph.table(MEDIA).to_table(["id", "start_time"], wanted).to_pydict()
    starts = dict(zip(nodes["id"], nodes["start_time"], strict=True))
    parts: list[str] = []
    for node_id in node_ids:
        if node_id not in starts:
            raise NotFoundError(f"no media node has the id {node_id!r}")
        if clips := sorted(wholes[node_id], key=starts.__getitem__):
            just_shown = parts[-len(clips) :]
            parts.extend(clip for clip in clips if clip not in just_shown)
        else:
            parts.append(node_id)
    return parts


def _payload(graph: GraphStore, node_id: str) -> bytes:
    check_cancelled()
    [payload] = graph.payloads([node_id])
    if not payload:
        raise InvalidInputError(f"node {node_id!r} has no payload to put in a supercut")
    return payload
