"""/videos: what the library holds, and adding to and removing from it."""

import re
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Request, Response, UploadFile
from pydantic import BaseModel, Field

from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.server.jobs import Job
from lance_mmkg.server.state import WRITE_TURN, LatestGraph, ThisServer

_TIMELINE = """
MATCH (n:Media {asset_id: $video}) WHERE $is_photo OR NOT n:Frame OR n.text IS NOT NULL
RETURN n.id AS chunk_id, n.type AS type, toFloat(n.start_time) AS timestamp_start,
       toFloat(n.end_time) AS timestamp_end, coalesce(n.text, '') AS content
ORDER BY timestamp_start, chunk_id
"""
_ASSET_COLUMNS = ["id", "name", "kind", "duration", "ingested_at"]

router = APIRouter(prefix="/videos", tags=["videos"])


class Video(BaseModel):
    """An ingested file: a video, a sound recording or a photo."""

    video_id: str
    name: str
    kind: str | None = Field(description="`video`, `audio` or `image`.")
    duration: float | None = Field(description="In seconds.")
    ingested_at: datetime | None


class Videos(BaseModel):
    videos: list[Video]


class Chunk(BaseModel):
    chunk_id: str
    type: Literal["IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT"]
    timestamp_start: float
    timestamp_end: float
    content: str = Field(description="The transcript or caption, if there is one.")


class Timeline(Video):
    chunks: list[Chunk] = Field(description="Clips, sound and captioned frames, or the photo.")


@router.get("")
def list_videos(graph: LatestGraph) -> Videos:
    """Everything that has been ingested."""
    return Videos(videos=[Video(video_id=row["id"], **row) for row in _assets(graph).to_pylist()])


@router.post("/ingest", status_code=202, dependencies=[WRITE_TURN])
def ingest(file: UploadFile, server: ThisServer, request: Request, response: Response) -> Job:
    """Upload a video, sound file or photo. It is ingested in the background."""
    name = re.split(r"[/\\]", file.filename or "")[-1] or "upload"
    if not file.size:
        raise InvalidInputError(f"{name}: the file is empty")
    job = server.jobs.submit(file.file, name)
    response.headers["Location"] = str(request.url_for("job", job_id=job.job_id))
    return job


@router.get("/jobs/{job_id}")
def job(job_id: str, server: ThisServer) -> Job:
    """An upload's progress, or its outcome."""
    return server.jobs.get(job_id)


@router.get("/{video_id:path}/timeline")
def timeline(video_id: str, graph: LatestGraph) -> Timeline:
    """One video, with the clips that play it and its transcript."""
    asset = find_asset(graph, video_id)
    nodes = graph.query(_TIMELINE, {"video": video_id, "is_photo": asset["kind"] == "image"})
    return Timeline(video_id=video_id, chunks=nodes.to_pylist(), **asset)


@router.delete("/{video_id:path}", status_code=204, dependencies=[WRITE_TURN])
def delete_video(video_id: str, graph: LatestGraph, server: ThisServer) -> None:
    """Remove a video with its nodes and edges. `mmkg compact` later frees the space."""
    server.graph.remove(find_asset(graph, video_id)["id"])


def _assets(graph: MediaGraph) -> pa.Table:
    return graph.assets().select(_ASSET_COLUMNS)


def find_asset(graph: MediaGraph, video_id: str) -> dict[str, Any]:
    """The asset that has exactly this id."""
    found = _assets(graph).filter(pc.field("id") == video_id).to_pylist()
    if not found:
        raise NotFoundError(f"no video has the id {video_id!r}")
    return found[0]
