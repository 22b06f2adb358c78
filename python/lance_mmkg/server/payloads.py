"""Media bytes as HTTP responses, with Range requests."""

import re
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from lance_mmkg.query.results import content_type
from lance_mmkg.server.limits import MIB

# RFC 9110 lets a server ignore a Range that it does not serve, such as a list of ranges.
_RANGE = re.compile(r"bytes=(?:([0-9]{1,20})-([0-9]{0,20})|-([0-9]{1,20}))", re.IGNORECASE)


def documented(*content_types: str) -> dict[str, Any]:
    """The OpenAPI entry of a response that is a file."""
    binary = {"schema": {"type": "string", "format": "binary"}}
    return {"content": dict.fromkeys(content_types, binary)}


def payload_response(request: Request, payload: memoryview) -> Response:
    """All of the payload, or the range of it that the request asks for."""
    size = len(payload)
    headers = {"Accept-Ranges": "bytes", "Cache-Control": "private, max-age=60"}
    part = _requested_range(request, size)
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    body = payload[part] if part else payload
    headers["Content-Length"] = str(len(body))
    status = 206 if part else 200
    if request.method == "HEAD":
        body = body[:0]
    return bytes_response(body, content_type(payload), status, headers)


def bytes_response(
    body: memoryview, media_type: str, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """A large body goes in pieces, so that a slow client never makes the server copy all of it."""
    if len(body) <= MIB:
        return Response(body, status, headers, media_type)
    pieces = (body[start : start + MIB] for start in range(0, len(body), MIB))
    headers = {"Content-Length": str(len(body)), **(headers or {})}
    return StreamingResponse(pieces, status, headers, media_type)


def _requested_range(request: Request, size: int) -> slice | None:
    asked = _RANGE.fullmatch(request.headers.get("range", ""))
    # No validator is ever sent, so an If-Range cannot match.
    if not asked or request.method != "GET" or "if-range" in request.headers:
        return None
    first, last, suffix = asked.groups()
    start = max(size - int(suffix), 0) if suffix else int(first)
    stop = min(int(last) + 1, size) if last else size
    if start >= stop:
        raise HTTPException(
            416, f"the range holds none of the {size} bytes", {"Content-Range": f"bytes */{size}"}
        )
    return slice(start, stop)
