"""The nodes around a hit, and the moment that some of them make."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from lance_mmkg.search.moment import Moment
from lance_mmkg.store import GraphStore

FRAME, CLIP, SPEECH = "IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT"

NEIGHBOURS = "MATCH (hit:Media {id: $id}) UNWIND temporal_window(hit, seconds=30) AS n"
"""Binds `n` to the nodes that a moment can reach from its best hit."""

_EPOCH = datetime(1970, 1, 1)
_COLUMNS = "n.id, n.type, n.start_time, n.end_time, n.text"
_NODE = f"MATCH (n:Media {{id: $id}}) RETURN {_COLUMNS}, n.asset_id"
_ASSET_NAME = "MATCH (a:Asset {id: $id}) RETURN a.name"


@dataclass(frozen=True)
class Node:
    """A media node, with its times in seconds."""

    id: str
    type: str
    start: float
    end: float
    text: str

    @classmethod
    def from_row(cls, row: dict) -> Self:
        start, end = ((row[f"n.{t}_time"] - _EPOCH).total_seconds() for t in ("start", "end"))
        return cls(row["n.id"], row["n.type"], start, end, row["n.text"] or "")

    def overlaps(self, start: float, end: float) -> bool:
        """Whether the node shares time with a span. Either may be an instant."""
        return self.start == start or (self.start < end and start < self.end)


def text_of(nodes: Sequence[Node]) -> str:
    """The nodes' texts, each once."""
    return " ".join(dict.fromkeys(node.text for node in nodes if node.text))


class Timeline:
    """A hit and the nodes of its asset that are within reach, in time order."""

    def __init__(self, graph: GraphStore, hit_id: str) -> None:
        (row,) = graph.query(_NODE, {"id": hit_id}).to_pylist()
        self.hit = Node.from_row(row)
        self.asset_id: str | None = row["n.asset_id"]
        self.asset_name: str | None = None
        self.nodes = [self.hit]
        if self.asset_id is not None:
            names = graph.query(_ASSET_NAME, {"id": self.asset_id})["a.name"].to_pylist()
            self.asset_name = next(iter(names), None)
            rows = graph.query(f"{NEIGHBOURS} RETURN {_COLUMNS}", {"id": hit_id})
            self.nodes += map(Node.from_row, rows.to_pylist())
            self.nodes.sort(key=lambda node: (node.start, node.id))

    def of_type(self, kind: str) -> list[Node]:
        """The frames, the clips or the sound."""
        return [node for node in self.nodes if node.type == kind]

    def during(self, kind: str, start: float, end: float) -> list[Node]:
        """The nodes of one type that overlap a span."""
        return [node for node in self.of_type(kind) if node.overlaps(start, end)]

    def scenery(self, start: float, end: float) -> list[Node]:
        """The clips that overlap a span, and all of their frames."""
        clips = self.during(CLIP, start, end)
        return clips + (self.during(FRAME, clips[0].start, clips[-1].end) if clips else [])

    def moment(self, run: Sequence[Node], best: Node, score: float) -> Moment:
        """The moment made of consecutive nodes of one type."""
        start, end = run[0].start, max(node.end for node in run)
        if best.type == FRAME:
            start, end = self._on_screen(start, end)
        clips = self.during(CLIP, start, end)
        frames = self.during(FRAME, start, end) or self.scenery(start, end)[len(clips) :]
        middle = (best.start + best.end) / 2
        frame = min(frames, key=lambda f: (f != best, abs(f.start - middle)), default=None)
        player = clips[0] if clips else run[0]
        # A scene's caption is on just one of its frames, which need not be among the hits.
        described = run if best.type == SPEECH else [*run, *self.scenery(start, end)]
        return Moment(
            video_id=self.asset_id,
            video_name=self.asset_name,
            chunk_id=best.id,
            chunk_type="audio" if best.type == SPEECH else "visual",
            timestamp_start=start,
            timestamp_end=end,
            content=text_of(described),
            score=score,
            node_ids=tuple(node.id for node in run),
            clip_ids=tuple(clip.id for clip in clips),
            frame_id=frame.id if frame else None,
            play_id=player.id,
            play_offset=round(max(0.0, start - player.start), 6),
        )

    def _on_screen(self, first: float, last: float) -> tuple[float, float]:
        """The time that frames stand for: until the next frame or cut, and from a cut they open."""
        times = [frame.start for frame in self.of_type(FRAME)]
        for clip in self.during(CLIP, first, first)[:1]:
            if not any(clip.start <= time < first for time in times):
                first = clip.start
        for clip in self.during(CLIP, last, last)[:1]:
            last = min([clip.end, *(time for time in times if time > last)])
        return first, last
