"""What the agent retrieves: moments, each with what was seen and said at the same time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lance_mmkg.agent.questions import Direction
from lance_mmkg.search import Moment, search
from lance_mmkg.search.moment import clock
from lance_mmkg.search.relevance import LIKELY
from lance_mmkg.search.timeline import FRAME, SPEECH, Node, Timeline, text_of
from lance_mmkg.store import GraphStore

_MOMENTS_PER_MODALITY = 3
# A moment of another file that is this many times more doubtful than the best only distracts.
_DOUBT_FACTOR = 5
_MOMENTS_WITH_PICTURES = 2
_FLASHBACK_PICTURES = 3
_LONGEST_QUOTE_CHARS = 600
_FLASHBACK = """
    MATCH (hit:Media {id: $id})
    UNWIND temporal_window(hit, %s=5) AS n WITH n WHERE n:Frame
    RETURN n.id"""


class Picture(NamedTuple):
    """A frame for the model to look at."""

    id: str
    video_id: str | None
    time: float


@dataclass(frozen=True)
class Evidence:
    """A source, and what the model is told and shown of it."""

    moment: Moment
    seen: str
    said: str
    pictures: Sequence[Picture]
    node_ids: Sequence[str]
    """The nodes that all of this comes from."""
    relation: str = ""

    def describe(self) -> str:
        """One line that says where it is and what it holds."""
        parts = [f"{self.moment.place}{self.relation}."]
        if self.seen:
            parts.append(f"Seen: {self.seen}")
        if self.said:
            parts.append(f'Said: "{self.said}"')
        return " ".join(parts)


def retrieve(graph: GraphStore, query: str, video_ids: Sequence[str] | None) -> list[Evidence]:
    """The moments that may be about the query, from speech and from pictures, best first."""
    found = [
        moment
        for visual in (True, False)
        for moment in search(graph, query, _MOMENTS_PER_MODALITY, visual, not visual, video_ids)
        if moment.score >= LIKELY
    ]
    found.sort(key=lambda moment: -moment.score)
    evidence: list[Evidence] = []
    for moment in found:
        far_weaker = 1 - moment.score > _DOUBT_FACTOR * (1 - found[0].score)
        if far_weaker and moment.video_id != found[0].video_id:
            continue
        timeline = Timeline(graph, moment.chunk_id)
        frames = [frame for frame in timeline.of_type(FRAME) if frame.id == moment.frame_id]
        evidence.append(
            _joined(timeline, moment, frames if len(evidence) < _MOMENTS_WITH_PICTURES else [])
        )
    return evidence


def overview(graph: GraphStore, video_ids: Sequence[str] | None) -> list[Evidence]:
    """Frames and speech from evenly spaced places, for a question that names nothing to find."""
    within = "true" if video_ids is None else "n.asset_id IN $assets"
    evidence = []
    for label, wanted in (("Frame", "true"), ("AudioSegment", "n.text <> ''")):
        query = f"MATCH (n:{label}) WHERE {wanted} AND {within} RETURN n.id"
        ids = graph.query(query, {"assets": video_ids})["n.id"]
        count = min(len(ids), _MOMENTS_PER_MODALITY)
        for part in range(count):
            timeline = Timeline(graph, ids[len(ids) * (2 * part + 1) // (2 * count)].as_py())
            moment = timeline.moment([timeline.hit], timeline.hit, LIKELY)
            evidence.append(_joined(timeline, moment, [timeline.hit] if label == "Frame" else []))
    return evidence


def flashback(graph: GraphStore, anchor: Moment, direction: Direction) -> Evidence | None:
    """The frames in the five seconds before or after a moment's best node, if there are any."""
    ids = graph.query(_FLASHBACK % direction, {"id": anchor.chunk_id})["n.id"].to_pylist()
    timeline = Timeline(graph, anchor.chunk_id)
    frames = [frame for frame in timeline.of_type(FRAME) if frame.id in ids]
    if not frames:
        return None
    moment = timeline.moment(frames, frames[0], anchor.score)
    relation = f", the seconds {direction} {clock(timeline.hit.start)}"
    # From the far end, so that a model with room for only a few still sees the whole stretch.
    stride = math.ceil(len(frames) / _FLASHBACK_PICTURES)
    outermost_first = frames if direction == "before" else frames[::-1]
    return _joined(timeline, moment, outermost_first[::stride], relation)


def _joined(timeline: Timeline, moment: Moment, frames: list[Node], relation: str = "") -> Evidence:
    span = moment.timestamp_start, moment.timestamp_end
    scenery, speech = timeline.scenery(*span), timeline.during(SPEECH, *span)
    if moment.chunk_type == "audio":
        seen, said = text_of(scenery), moment.content
    else:
        seen, said = moment.content, text_of(speech)
    pictures = [Picture(frame.id, moment.video_id, frame.start) for frame in frames]
    node_ids = [*moment.node_ids, *(node.id for node in scenery + speech)]
    return Evidence(moment, _clipped(seen), _clipped(said), pictures, node_ids, relation)


def _clipped(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_QUOTE_CHARS else f"{line[:_LONGEST_QUOTE_CHARS]}..."
