"""Small pictures of videos and of nodes."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from PIL.Image import Image

from lance_mmkg.errors import NotFoundError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.media.pictures import encode_jpeg, read_picture
from lance_mmkg.server.payloads import documented, payload_response
from lance_mmkg.server.state import LatestGraph, turn

THUMBNAIL_SIDE = 480

_FRAME_AT = """
MATCH (n:Frame {asset_id: $video}) WHERE n.start_time >= $time
RETURN n.blob_data ORDER BY n.start_time LIMIT 1
"""
_LAST_FRAME = """
MATCH (n:Frame {asset_id: $video}) RETURN n.blob_data ORDER BY n.start_time DESC LIMIT 1
"""
# A stored frame saves decoding its clip.
_MIDDLE_FRAME = """
MATCH (c:Clip {id: $id})<-[:PART_OF]-(f:Frame) WITH c, f
ORDER BY abs(2 * toFloat(f.start_time) - toFloat(c.start_time) - toFloat(c.end_time)) LIMIT 1
RETURN f.blob_data
"""
_OWN_PAYLOAD = "MATCH (n:Frame|Clip {id: $id}) RETURN n.blob_data"
_REGION = "MATCH (r:Region {id: $id})-[:PART_OF]->(f:Frame) RETURN r.box, f.blob_data"

router = APIRouter(
    dependencies=[turn("thumbnail")],
    default_response_class=Response,
    responses={200: documented("image/jpeg")},
)


@router.get("/videos/{video_id:path}/thumbnail", tags=["videos"])
def thumbnail(
    video_id: str,
    graph: LatestGraph,
    request: Request,
    t: Annotated[float, Query(ge=0, le=1e9, description="Seconds into the video.")] = 0,
) -> Response:
    """A small picture of the first stored frame from `t` on, or else of the last one."""
    for picture in _pictures(graph, _FRAME_AT, _LAST_FRAME, video=video_id, time=t):
        return _small(picture, request)
    raise NotFoundError(f"no frame belongs to a video with the id {video_id!r}")


@router.get("/thumbnails/{id:path}", tags=["graph"])
def node_thumbnail(id: str, graph: LatestGraph, request: Request) -> Response:
    """A small picture of a frame, of the middle of a clip, or of what a region holds."""
    for picture in _pictures(graph, _MIDDLE_FRAME, _OWN_PAYLOAD, id=id):
        return _small(picture, request)
    for row in graph.query(_REGION, {"id": id}).to_pylist():
        if row["r.box"] and row["f.blob_data"]:
            return _small(_cropped(read_picture(row["f.blob_data"]), **row["r.box"]), request)
    raise NotFoundError(f"no node with a picture has the id {id!r}")


def _pictures(graph: MediaGraph, *queries: str, **parameters: object) -> Iterator[Image]:
    for cypher in queries:
        for payload in filter(None, graph.query(cypher, parameters).column(0).to_pylist()):
            yield from payload_pictures(payload, least_side=THUMBNAIL_SIDE)


def _cropped(picture: Image, x: float, y: float, width: float, height: float) -> Image:
    left, top = int(x * picture.width), int(y * picture.height)
    across, down = max(1, round(width * picture.width)), max(1, round(height * picture.height))
    return picture.crop((left, top, left + across, top + down))


def _small(picture: Image, request: Request) -> Response:
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return payload_response(request, memoryview(encode_jpeg(picture)))
