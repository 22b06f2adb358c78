"""Where each part of a supercut begins and ends, and which stored payloads hold it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.search import Moment
from lance_mmkg.search.excerpt import Excerpt
from lance_mmkg.search.finder import resolve_videos
from lance_mmkg.search.timeline import CLIP, FRAME, SPEECH, Node
from lance_mmkg.store import GraphStore
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.supercut.pauses import REACH_SECONDS, with_room

# Times are stored in microseconds, and links round them to milliseconds.
_ROUNDING = 0.002
_COLUMNS = "n.id, n.type, n.start_time, n.end_time, n.text, n.asset_id"
_NODES = f"MATCH (n:Media) WHERE n.id IN $ids RETURN {_COLUMNS}"
_WHOLES = f"""
    MATCH (part:Media)-[:PART_OF]->(n:Media) WHERE part.id IN $ids
    RETURN DISTINCT part.id, {_COLUMNS} ORDER BY n.start_time"""


@dataclass(frozen=True)
class Span:
    """A stretch of one file, which is named by its id or its name. Times are in seconds."""

    video_id: str
    timestamp_start: float
    timestamp_end: float


Part: TypeAlias = Moment | Span | Id


class Cut(NamedTuple):
    """An unbroken stretch of an asset, and the nodes whose payloads hold it."""

    asset_id: str | None
    start: float
    end: float
    nodes: list[Node]

    def leads_to(self, other: "Cut") -> bool:
        """Whether the other goes on just where this one stops."""
        is_timed = self.asset_id is not None and self.start < self.end
        return (
            is_timed and self.asset_id == other.asset_id and abs(other.start - self.end) < _ROUNDING
        )

    def pieces(self) -> Iterator[tuple[str, float, float]]:
        """Each node to play, and the times to play within its payload."""
        position = self.start
        for node in self.nodes:
            # The segments of a sound file may overlap.
            if len(self.nodes) == 1 or min(node.end, self.end) - position > _ROUNDING:
                start = position - node.start if position - node.start > _ROUNDING else 0
                end = self.end - node.start if node.end - self.end > _ROUNDING else math.inf
                yield node.id, start, end
                position = node.end


def plan_cuts(graph: GraphStore, parts: Part | Iterable[Part]) -> list[Cut]:
    """The cuts that play the parts in order."""
    if isinstance(parts, Moment | Span):
        parts = [parts]
    elif isinstance(parts, str | pa.Array | pa.ChunkedArray) or not isinstance(parts, Iterable):
        parts = as_ids(parts)
    cuts: list[Cut] = []
    for is_timed, alike in groupby(parts, lambda part: isinstance(part, Moment | Span)):
        run = list(alike)
        cuts += _timed_cuts(graph, run) if is_timed else _whole_cuts(graph, as_ids(run))
    if not cuts:
        raise InvalidInputError("a supercut needs at least one moment or node")
    return cuts


def _whole_cuts(graph: GraphStore, node_ids: Sequence[str]) -> list[Cut]:
    """Each node, or the clips that it is part of. Neighbours in one clip show it once."""

    def whole(row: dict) -> Cut:
        node = Node.from_row(row)
        return Cut(row["n.asset_id"], node.start, node.end, [node])

    own = {row["n.id"]: whole(row) for row in graph.query(_NODES, {"ids": node_ids}).to_pylist()}
    wholes = defaultdict(list)
    for row in graph.query(_WHOLES, {"ids": node_ids}).to_pylist():
        wholes[row["part.id"]].append(whole(row))
    cuts: list[Cut] = []
    for node_id in node_ids:
        if node_id not in own:
            raise NotFoundError(f"no media node has the id {node_id!r}")
        if clips := wholes[node_id]:
            just_shown = cuts[-len(clips) :]
            cuts.extend(clip for clip in clips if clip not in just_shown)
        else:
            cuts.append(own[node_id])
    return cuts


def _timed_cuts(graph: GraphStore, parts: Iterable) -> list[Cut]:
    """A cut for each moment. One that runs into the next is joined to it, and repeats nothing."""
    cuts: list[Cut] = []
    for part in parts:
        for cut in _cuts_of(graph, part):
            last = cuts[-1] if cuts and cuts[-1].asset_id == cut.asset_id else None
            if last and cut.asset_id and last.start < cut.start <= last.end < cut.end:
                nodes = list(dict.fromkeys(last.nodes + cut.nodes))
                cuts[-1] = last._replace(end=cut.end, nodes=nodes)
            else:
                cuts.append(cut)
    return cuts


def _cuts_of(graph: GraphStore, part: Moment | Span) -> list[Cut]:
    if isinstance(part, Moment) and (
        part.video_id is None or (part.chunk_type == "visual" and not part.clip_ids)
    ):
        return _whole_cuts(graph, [part.play_id])
    start, end = part.timestamp_start, part.timestamp_end
    if not 0 <= start <= end < math.inf:
        raise InvalidInputError(f"a moment cannot run from {start} to {end} seconds")
    (asset_id,) = resolve_videos(graph, [part.video_id or ""]) or []
    excerpt = Excerpt(graph, asset_id, start - REACH_SECONDS, end + REACH_SECONDS)
    stored = {row["n.id"] for row in excerpt.query("AND n.blob_data IS NOT NULL RETURN n.id")}

    def playable(kind: str, start: float, end: float) -> list[Node]:
        # A time that was rounded must not bring in an instant of the next shot.
        margin = _ROUNDING if end - start > 2 * _ROUNDING and kind != FRAME else 0
        nodes = excerpt.during(kind, start + margin, end - margin)
        return [node for node in nodes if node.id in stored]

    if nodes := playable(CLIP, start, end):
        # Room in another shot would flash by.
        start, end = with_room(graph, excerpt, start, end)
    elif playable(SPEECH, start, end):
        start, end = with_room(graph, excerpt, start, end)
        nodes = playable(SPEECH, start, end)
    elif stills := playable(FRAME, start, end):
        return [Cut(asset_id, stills[0].start, stills[0].end, stills[:1])]
    else:
        name = excerpt.asset_name or asset_id
        raise InvalidInputError(f"{name} has nothing to play from {start:g} to {end:g} s")
    start, end = max(start, nodes[0].start), min(end, max(node.end for node in nodes))
    return [Cut(asset_id, start, end, nodes)]
