"""POST /supercut, and GET /play for the few clips of one moment."""

from collections.abc import Sequence
from typing import Annotated

import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from lance_mmkg.graph import MediaGraph
from lance_mmkg.scratch import scratch_folder
from lance_mmkg.server.bodies import Body
from lance_mmkg.server.payloads import documented, payload_response
from lance_mmkg.server.state import LatestGraph, turn

MAX_SUPERCUT_NODES = 500
MAX_PLAYED_NODES = 12

_MP4 = documented("video/mp4")

router = APIRouter(tags=["cut"], dependencies=[turn("encode")], default_response_class=Response)


class SupercutRequest(Body):
    node_ids: list[str] = Field(
        min_length=1,
        max_length=MAX_SUPERCUT_NODES,
        description="In playing order. A search result's `chunk_id` stands for its clip.",
    )


@router.post("/supercut", responses={200: _MP4})
def supercut(body: SupercutRequest, graph: LatestGraph, request: Request) -> Response:
    """Join clips into one MP4 file."""
    response = payload_response(request, _join(graph, body.node_ids))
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


def _join(graph: MediaGraph, node_ids: Sequence[str]) -> memoryview:
    # The mapping outlives the file's name, so nothing is left behind if the client goes away.
    with scratch_folder() as folder:
        film = graph.supercut(node_ids, folder / "supercut.mp4")
        with pa.memory_map(str(film.path)) as mapped:
            return memoryview(mapped.read_buffer())
