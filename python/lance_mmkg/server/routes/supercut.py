"""POST /supercut, and GET /play for the few clips of one moment."""

from collections.abc import Sequence
from typing import Annotated, Self

import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, model_validator

from lance_mmkg.graph import MediaGraph
from lance_mmkg.scratch import scratch_folder
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.payloads import documented, payload_response
from lance_mmkg.server.state import LatestGraph, turn
from lance_mmkg.supercut import Span

MAX_SUPERCUT_PARTS = 500
MAX_SUPERCUT_SECONDS = 7200
MAX_PLAYED_NODES = 12

_MP4 = documented("video/mp4")

router = APIRouter(tags=["cut"], dependencies=[turn("encode")], default_response_class=Response)


class Times(Body):
    video_id: str
    timestamp_start: float = Field(ge=0, description="Seconds into the video.")
    timestamp_end: float = Field(ge=0)


class SupercutRequest(Body):
    """Give one of the two lists, in playing order."""

    moments: list[Times | str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_SUPERCUT_PARTS,
        description="Each plays its own times. One that is in no video is given by its `chunk_id`.",
        exclude_if=lambda parts: parts is None,
    )
    node_ids: list[str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_SUPERCUT_PARTS,
        description="Each plays whole. A frame or a speech segment stands for its clips.",
        exclude_if=lambda parts: parts is None,
    )

    @model_validator(mode="after")
    def _is_one_film(self) -> Self:
        if (self.moments is None) == (self.node_ids is None):
            raise ValueError("give either moments or node_ids")
        spans = [part for part in self.parts() if isinstance(part, Span)]
        if sum(abs(s.timestamp_end - s.timestamp_start) for s in spans) > MAX_SUPERCUT_SECONDS:
            raise ValueError(f"the moments may last at most {MAX_SUPERCUT_SECONDS:,} s in all")
        return self

    @classmethod
    def of(cls, parts: Sequence[Span | str]) -> Self:
        """The request for a film. Its limits apply when it is posted."""
        given = [Times.model_construct(**vars(p)) if isinstance(p, Span) else p for p in parts]
        return cls.model_construct(moments=given)

    def parts(self) -> list[Span | str]:
        given = self.moments or self.node_ids or ()
        return [Span(**dict(part)) if isinstance(part, Times) else part for part in given]


@router.post("/supercut", responses={200: _MP4})
def supercut(body: SupercutRequest, graph: LatestGraph, request: Request) -> Response:
    """Join moments or clips into one MP4 file."""
    response = payload_response(request, _join(graph, body.parts()))
    response.headers["Content-Disposition"] = 'attachment; filename="supercut.mp4"'
    return response


@router.get("/play", responses={200: _MP4, 206: _MP4})
def play(
    id: Annotated[list[str], Query(min_length=1, max_length=MAX_PLAYED_NODES)],
    graph: LatestGraph,
    request: Request,
) -> Response:
    """A few clips as one MP4: the `url` of a moment that runs across a cut."""
    return payload_response(request, _join(graph, id))


def _join(graph: MediaGraph, parts: Sequence[Span | str]) -> memoryview:
    # The mapping outlives the file's name, so nothing is left behind if the client goes away.
    with scratch_folder() as folder:
        film = graph.supercut(parts, folder / "supercut.mp4")
        with pa.memory_map(str(film.path)) as mapped:
            return memoryview(mapped.read_buffer())
