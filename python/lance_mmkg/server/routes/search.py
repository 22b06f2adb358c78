"""POST /search."""

from typing import Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from lance_mmkg.search import MAX_QUERY_CHARS, MAX_TOP_K, Moment
from lance_mmkg.search.moment import time_fragment
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.routes.supercut import MAX_PLAYED_NODES
from lance_mmkg.server.state import LatestGraph, turn

router = APIRouter(tags=["ask"])


class Question(Body):
    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS)
    video_ids: list[str] | None = Field(None, description="Look only in these videos.")


class SearchRequest(Question):
    top_k: int = Field(5, ge=1, le=MAX_TOP_K)
    include_visual: bool = True
    include_audio: bool = True
    entities: list[str] | None = Field(
        None, description="Look only in what is linked to any of these, given by id or by name."
    )

    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "a red car", "top_k": 5}]})


class Hit(BaseModel):
    """A moment in a video."""

    video_id: str | None
    chunk_id: str = Field(description="The node that matched best.")
    chunk_type: Literal["audio", "visual"]
    timestamp_start: float = Field(description="Seconds into the video.")
    timestamp_end: float
    content: str = Field(description="The transcript or caption, if there is one.")
    score: float = Field(description="From 0 to 1.")
    frame_id: str | None = Field(description="The frame that shows it best, if it has one.")
    url: str = Field(description="Plays from the moment, in a browser or a video element.")

    @classmethod
    def of(cls, moment: Moment, request: Request) -> "Hit":
        return cls(**vars(moment), url=_play_url(moment, request))


class SearchResponse(BaseModel):
    query: str
    results: list[Hit]


@router.post("/search", dependencies=[turn("search")])
def search(body: SearchRequest, graph: LatestGraph, request: Request) -> SearchResponse:
    """Find moments by what is shown or said, best first."""
    moments = graph.search(**body.model_dump())
    return SearchResponse(query=body.query, results=[Hit.of(each, request) for each in moments])


def _play_url(moment: Moment, request: Request) -> str:
    parts = moment.clip_ids or (moment.node_ids if moment.chunk_type == "audio" else ())
    if len(parts) > 1:
        # The first payload alone would stop at the next cut, maybe in the middle of a word.
        ids = urlencode({"id": parts[:MAX_PLAYED_NODES]}, doseq=True)
        url = f"{request.url_for('play')}?{ids}"
    else:
        url = str(request.url_for("media", id=quote(moment.play_id, safe="")))
    return url + time_fragment(moment.play_offset)
