"""What the routes share: the graph, the job queue and turns at heavy work."""

import asyncio
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, Request

from lance_mmkg.cancellation import cancellable, check_cancelled
from lance_mmkg.graph import MediaGraph
from lance_mmkg.server.guard import Token
from lance_mmkg.server.jobs import Jobs
from lance_mmkg.server.limits import Limits

# Together these stay well under the 40 worker threads, which leaves room for light requests.
_AT_ONCE = {"search": 4, "query": 4, "chat": 4, "encode": 2, "thumbnail": 4, "write": 2}


@dataclass
class Server:
    graph: MediaGraph
    jobs: Jobs
    limits: Limits
    token: Token | None
    semaphores: dict[str, anyio.Semaphore] = field(
        default_factory=lambda: {kind: anyio.Semaphore(size) for kind, size in _AT_ONCE.items()}
    )


async def _server(request: Request) -> Server:
    return request.app.state.server


ThisServer = Annotated[Server, Depends(_server)]


def _latest(server: ThisServer) -> MediaGraph:
    server.graph.refresh()
    return server.graph.snapshot()


LatestGraph = Annotated[MediaGraph, Depends(_latest)]
"""The newest version, whoever wrote it, held steady for one request."""


def turn(kind: str, until: Literal["function", "request"] = "function") -> Any:
    """A dependency that queues requests of one kind, so that load cannot multiply memory.

    A waiting request holds no thread. The turn ends with the route's function, or with the
    request when the work goes on while the response streams. When the client hangs up, the work
    stops or never starts.
    """

    async def wait(server: ThisServer, request: Request) -> AsyncIterator[None]:
        with cancellable() as cancel:
            watcher = asyncio.create_task(_set_on_hangup(cancel, request))
            try:
                async with server.semaphores[kind]:
                    check_cancelled()
                    yield
            finally:
                watcher.cancel()

    return Depends(wait, scope=until)


async def _write_turn(server: ThisServer) -> AsyncIterator[None]:
    """As `turn`, for a write, which is wanted even if nobody waits for the response."""
    async with server.semaphores["write"]:
        yield


WRITE_TURN = Depends(_write_turn, scope="function")


async def _set_on_hangup(event: threading.Event, request: Request) -> None:
    # FastAPI has read the body before it runs any dependency.
    while (await request.receive())["type"] != "http.disconnect":
        pass
    event.set()
