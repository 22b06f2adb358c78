"""Every failure leaves the server as `{"detail": "<its cause>"}`, with a fitting status."""

import errno
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from lance_mmkg.errors import (
    InternalError,
    InvalidInputError,
    MediaError,
    MmkgError,
    NotFoundError,
    QueryError,
    QueryLimitError,
)
from lance_mmkg.messages import public_message

# The first match wins. What is left is the server's own trouble: a model or the store.
_STATUSES: list[tuple[type[Exception], int]] = [
    (InternalError, 500),
    (NotFoundError, 404),
    (QueryLimitError, 422),
    (QueryError, 400),
    (InvalidInputError, 400),
    (MediaError, 400),
    (MmkgError, 503),
]
_PROBLEMS_SHOWN = 5

UNEXPECTED = "an unexpected error; the server's log has the details"


class Problem(BaseModel):
    """Why a request failed."""

    detail: str


DOCUMENTED_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused; `detail` says why."},
    503: {"model": Problem, "description": "A model or the graph's storage cannot be used."},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The response to a failed request."""
    # A message may quote the request, and JSON can spell characters that UTF-8 cannot.
    printable = detail.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": printable}, status, headers)


def add_error_handlers(app: FastAPI, graph_uri: str) -> None:
    """Answer failures with their cause. An unexpected one is logged, and not shown."""

    @app.exception_handler(MmkgError)
    @app.exception_handler(InternalError)
    async def explained(_: Request, error: MmkgError | InternalError) -> JSONResponse:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return problem(status, public_message(error, graph_uri))

    @app.exception_handler(OSError)
    async def disk_full(_: Request, error: OSError) -> JSONResponse:
        if error.errno != errno.ENOSPC:
            raise error
        return problem(507, "the server's disk is full")

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> JSONResponse:
        # uvicorn closes the connection once it has logged the error.
        return problem(500, UNEXPECTED, {"Connection": "close"})

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return problem(422, "; ".join(map(_describe, error.errors()[:_PROBLEMS_SHOWN])))


def _describe(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']} at character {error['loc'][-1]}"
    if isinstance(error["input"], bytes):
        return "send the body with the header Content-Type: application/json"
    place = ".".join(map(str, error["loc"][1:] or error["loc"]))
    return f"{place}: {error['msg']}"
