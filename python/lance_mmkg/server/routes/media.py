"""GET /media/{id}."""

from fastapi import APIRouter, Request, Response

from lance_mmkg.errors import NotFoundError
from lance_mmkg.query import payload_buffers
from lance_mmkg.server.payloads import documented, payload_response
from lance_mmkg.server.state import LatestGraph

_PAYLOAD = documented("image/*", "video/*", "audio/*", "application/octet-stream")

router = APIRouter(tags=["graph"])


@router.head("/media/{id:path}", include_in_schema=False)
@router.get("/media/{id:path}", response_class=Response, responses={200: _PAYLOAD, 206: _PAYLOAD})
def media(id: str, graph: LatestGraph, request: Request) -> Response:
    """A node's picture, clip or sound. Takes a `Range` header."""
    found = graph.query("MATCH (n:Media {id: $id}) RETURN n.blob_data", {"id": id}).column(0)
    if len(found) == 0:
        raise NotFoundError(f"no media node has the id {id!r}")
    payload = payload_buffers(found)[0]
    if payload is None:
        raise NotFoundError(f"the node {id!r} has no payload")
    return payload_response(request, memoryview(payload))
