"""The nodes around a hit, and the moment that some of them make."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import compress, count, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, Self

from lance_mmkg.search.moment import Moment
from lance_mmkg.store import GraphStore

FRAME, CLIP, SPEECH = "IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT"
SCREEN_TEXT = "SCREEN_TEXT"

EPOCH = datetime(1970, 1, 1)
_SURROUNDINGS = """
    UNWIND $ids AS id MATCH (hit:Media|ScreenText {id: id})
    OPTIONAL MATCH (a:Asset {id: hit.asset_id})
    UNWIND [hit] + temporal_window(hit, seconds=30) AS n
    WITH hit, a, n WHERE hit.asset_id IS NOT NULL OR n = hit
    RETURN n = hit, hit.asset_id, a.name,
           n.id, n.type, toFloat(n.start_time), toFloat(n.end_time), coalesce(n.text, '')"""


class Node(NamedTuple):
    """A media node, with its times in seconds."""

    id: str
    type: str
    start: float
    end: float
    text: str

    @classmethod
    def from_row(cls, row: dict) -> Self:
        start, end = ((row[f"n.{t}_time"] - EPOCH).total_seconds() for t in ("start", "end"))
        return cls(row["n.id"], row["n.type"], start, end, row["n.text"] or "")

    def overlaps(self, start: float, end: float) -> bool:
        """Whether the node shares time with a span. Either may be an instant."""
        return self.start == start or (self.start < end and start < self.end)


def text_of(nodes: Sequence[Node]) -> str:
    """The nodes' texts, each once."""
    return " ".join(dict.fromkeys(node.text for node in nodes if node.text))


class Surroundings(NamedTuple):
    """A hit, followed by the nodes that a moment can reach from it."""

    asset_id: str | None
    asset_name: str | None
    nodes: list[Node]
    values: list[list]
    """For each expression that was asked for, its value at each node."""


def surroundings(
    graph: GraphStore, hit_ids: Sequence[str], values: Sequence[str] = (), **parameters: Any
) -> list[Surroundings]:
    """Those of each hit. `values` are expressions of each node `n`."""
    rows = graph.query(", ".join([_SURROUNDINGS, *values]), {"ids": hit_ids, **parameters})
    is_hit, asset_ids, asset_names, *columns = (it.to_pylist() for it in rows.columns)
    width = len(Node._fields)
    nodes, asked = list(map(Node, *columns[:width])), columns[width:]
    return [
        Surroundings(
            asset_ids[start], asset_names[start], nodes[start:end], [it[start:end] for it in asked]
        )
        for start, end in pairwise([*compress(count(), is_hit), len(nodes)])
    ]


class Timeline:
    """Some nodes of one asset, in time order."""

    def __init__(self, nodes: Iterable[Node], asset_id: str | None, asset_name: str | None) -> None:
        self.nodes = sorted(nodes, key=attrgetter("start", "id"))
        self.asset_id, self.asset_name = asset_id, asset_name

    def of_type(self, kind: str) -> list[Node]:
        """The frames, the clips or the sound."""
        return [node for node in self.nodes if node.type == kind]

    def during(self, kind: str, start: float, end: float) -> list[Node]:
        """The nodes of one type that overlap a span."""
        return [node for node in self.nodes if node.type == kind and node.overlaps(start, end)]

    def scenery(self, start: float, end: float) -> list[Node]:
        """The clips that overlap a span, and all of their frames."""
        clips = self.during(CLIP, start, end)
        return clips + (self.during(FRAME, clips[0].start, clips[-1].end) if clips else [])

    def moment(self, run: Sequence[Node], best: Node, score: float) -> Moment:
        """The moment made of consecutive nodes of one type."""
        start, end = run[0].start, max(node.end for node in run)
        if best.type == FRAME:
            start, end = self._on_screen(start, end)
        elif best.type == SCREEN_TEXT:
            start = self._on_screen(start, start)[0]
        clips = self.during(CLIP, start, end)
        frames = self.during(FRAME, start, end) or self.scenery(start, end)[len(clips) :]
        middle = best.start if best.type == SCREEN_TEXT else (best.start + best.end) / 2
        frame = min(frames, key=lambda f: (f != best, abs(f.start - middle)), default=None)
        # A scene's caption is on just one of its frames, which need not be among the hits.
        described = run if best.type == SPEECH else [*run, *self.scenery(start, end)]
        if best.type == SCREEN_TEXT and frame:
            # It has no payload, so the frames that show it stand for it.
            run, best = frames, frame
        player = clips[0] if clips else run[0]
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


class HitTimeline(Timeline):
    """A hit and the nodes of its asset that are within reach."""

    def __init__(self, graph: GraphStore, hit_id: str, around: Surroundings | None = None) -> None:
        if around is None:
            (around,) = surroundings(graph, [hit_id])
        super().__init__(around.nodes, around.asset_id, around.asset_name)
        self.hit = around.nodes[0]
