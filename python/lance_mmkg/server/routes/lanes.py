"""GET /videos/{video_id}/lanes: what the graph knows of a video, laid out in time."""

from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from lance_mmkg.server.routes.videos import find_asset
from lance_mmkg.server.state import LatestGraph, turn

Kind = Literal["scenes", "speaker", "person", "sound", "screen_text"]

# Each binds a node `n` of the video, its `text`, and the entity `e` whose lane it is in, if any.
_PATTERNS: dict[Kind, str] = {
    "scenes": "MATCH (n:Clip {asset_id: $video}) WITH n, null AS e, '' AS text",
    "speaker": """
        MATCH (n:AudioSegment {asset_id: $video}) OPTIONAL MATCH (n)-[:SPOKEN_BY]->(e)
        WITH n, e, coalesce(n.text, '') AS text WHERE e IS NOT NULL OR text <> ''""",
    # A clip has the people of its frames, and the frames tell the times more exactly.
    "person": """
        MATCH (n:Frame|Clip {asset_id: $video})-[:APPEARS_IN]->(e:Person)
        WHERE NOT EXISTS { MATCH (n)<-[:PART_OF]-(:Frame)-[:APPEARS_IN]->(e) }
        WITH n, e, '' AS text""",
    "sound": "MATCH (n:Media {asset_id: $video})-[:CONTAINS]->(e:Sound) WITH n, e, '' AS text",
    "screen_text": """
        MATCH (n:Frame {asset_id: $video}), (line:ScreenText {asset_id: $video})
        WHERE temporal_overlaps(n, line)
        WITH n, line ORDER BY line.box.y, line.box.x WITH n, collect(line.text) AS lines
        WITH n, null AS e, trim(reduce(text = '', each IN lines | text + ' ' + each)) AS text""",
}
_STRETCHES = """
RETURN e.id AS entity_id, e.name AS name, toFloat(n.start_time) AS timestamp_start,
       toFloat(n.end_time) AS timestamp_end, text AS content, [n.id] AS node_ids
ORDER BY timestamp_start, n.id
"""
_FRAME_TIMES = """
MATCH (f:Frame {asset_id: $video}) OPTIONAL MATCH (f)-[:PART_OF]->(c:Clip)
RETURN f.id AS id, toFloat(f.start_time) AS time,
       toFloat(c.start_time) AS clip_start, toFloat(c.end_time) AS clip_end
ORDER BY time
"""

router = APIRouter(prefix="/videos", tags=["videos"])


class Stretch(BaseModel):
    timestamp_start: float
    timestamp_end: float
    content: str = Field(description="What is said or written, in a lane that has words.")
    node_ids: list[str] = Field(description="Its frames, clips or audio segments.")


class Lane(BaseModel):
    kind: Kind
    entity_id: str | None = Field(description="The person or the sound, if the lane has one.")
    name: str | None = Field(description="That entity's name.")
    stretches: list[Stretch]


class Lanes(BaseModel):
    lanes: list[Lane]


@router.get("/{video_id:path}/lanes", dependencies=[turn("query")])
def lanes(video_id: str, graph: LatestGraph) -> Lanes:
    """When each scene, speaker, person, sound and text on screen is there."""
    video = {"video": find_asset(graph, video_id)["id"]}
    on_screen = _on_screen(graph.query(_FRAME_TIMES, video).to_pylist())
    found: dict[tuple[Kind, str | None], Lane] = {}
    for kind, pattern in _PATTERNS.items():
        for row in graph.query(pattern + _STRETCHES, video).to_pylist():
            if (key := (kind, row["entity_id"])) not in found:
                found[key] = Lane(kind=kind, stretches=[], **row)
            _extend(found[key], Stretch(**row | on_screen.get(row["node_ids"][0], {})))
    return Lanes(lanes=list(found.values()))


def _on_screen(frames: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """The time that each frame stands for: up to the next or a cut, and from a cut it opens."""
    times = {}
    for (start, end), same_clip in groupby(frames, itemgetter("clip_start", "clip_end")):
        run = list(same_clip)
        edges = [*(frame["time"] for frame in run), run[-1]["time"]]
        if start is not None:
            edges[0], edges[-1] = min(start, edges[0]), max(end, edges[-1])
        for frame, (first, last) in zip(run, pairwise(edges), strict=True):
            times[frame["id"]] = {"timestamp_start": first, "timestamp_end": last}
    return times


def _extend(lane: Lane, stretch: Stretch) -> None:
    """Add a stretch, or lengthen the last one if it only goes on. Scenes and speech stay apart."""
    last = lane.stretches[-1] if lane.stretches and lane.kind not in ("scenes", "speaker") else None
    if last and stretch.timestamp_start <= last.timestamp_end and stretch.content == last.content:
        last.timestamp_end = max(last.timestamp_end, stretch.timestamp_end)
        last.node_ids += stretch.node_ids
    else:
        lane.stretches.append(stretch)
