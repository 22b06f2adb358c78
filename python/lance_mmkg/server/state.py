"""What the routes share: the graph, the job queue and turns at heavy work."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, Request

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
    lanes: dict[str, anyio.Semaphore] = field(
        default_factory=lambda: {lane: anyio.Semaphore(size) for lane, size in _AT_ONCE.items()}
    )


async def _server(request: Request) -> Server:
    return request.app.state.server


ThisServer = Annotated[Server, Depends(_server)]


def _latest(server: ThisServer) -> MediaGraph:
    server.graph.refresh()
    return server.graph.snapshot()


LatestGraph = Annotated[MediaGraph, Depends(_latest)]
"""The newest version, whoever wrote it, held steady for one request."""


def turn(lane: str, until: Literal["function", "request"] = "function") -> Any:
    """A dependency that queues requests of one kind, so that load cannot multiply memory.

    A waiting request holds no thread. The turn ends with the route's function, or with the
    request when the work goes on while the response streams.
    """

    async def wait(server: ThisServer) -> AsyncIterator[None]:
        async with server.lanes[lane]:
            yield

    return Depends(wait, scope=until)
