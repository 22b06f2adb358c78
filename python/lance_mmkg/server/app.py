"""Assembles the application: guard, routes, API docs and web page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from lance_mmkg.graph import MediaGraph
from lance_mmkg.ingest import MediaIngestor
from lance_mmkg.scratch import clear_abandoned
from lance_mmkg.server.errors import DOCUMENTED_PROBLEMS, add_error_handlers
from lance_mmkg.server.guard import API, Guard, Token
from lance_mmkg.server.jobs import Jobs
from lance_mmkg.server.limits import Limits
from lance_mmkg.server.routes import (
    chat,
    edits,
    lanes,
    media,
    people,
    query,
    search,
    supercut,
    thumbnails,
    videos,
)
from lance_mmkg.server.state import Server, ThisServer

_WEB = Path(__file__).parent / "web"
_pages = APIRouter(include_in_schema=False)


def create_app(
    graph: MediaGraph,
    *,
    token: str | None = None,
    limits: Limits | None = None,
    ingestor: MediaIngestor | None = None,
) -> FastAPI:
    """The ASGI application that serves the latest version of `graph`.

    With no `token` it answers only this machine. `ingestor` takes the uploads; the default is
    `MediaIngestor(graph)`.
    """
    limits = limits or Limits()
    jobs = Jobs(ingestor or MediaIngestor(graph), limits.waiting_jobs)
    server = Server(
        graph.without_local_paths(), jobs, limits, None if token is None else Token(token)
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(clear_abandoned)
        yield
        await run_in_threadpool(jobs.close)

    app = FastAPI(
        title="lance-mmkg",
        summary="Search, query and cut a media library.",
        version="1",
        lifespan=lifespan,
        # FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        form_limits={"max_files": 1, "max_fields": 16},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.server = server
    app.add_middleware(Guard, token=server.token, limits=limits)
    add_error_handlers(app, graph.uri)

    # The guard checks the token; this only declares it in the OpenAPI document.
    security = [Depends(HTTPBearer(auto_error=False))] if token else []
    # The route that deletes a video takes any path, so the others under /videos come before it.
    for module in (search, chat, query, media, supercut, lanes, thumbnails, videos, edits, people):
        app.include_router(
            module.router, prefix=API, dependencies=security, responses=DOCUMENTED_PROBLEMS
        )
    app.include_router(_pages)
    app.mount("/web", StaticFiles(directory=_WEB))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/vis", StaticFiles(packages=[("pyvis", "lib/vis-9.1.2")]))
    return app


@_pages.get("/")
async def page() -> FileResponse:
    return FileResponse(_WEB / "index.html")


@_pages.get("/docs")
async def api_docs() -> FileResponse:
    return FileResponse(_WEB / "docs.html")


@_pages.post(f"{API}/session", status_code=204)
async def sign_in(server: ThisServer, request: Request, response: Response) -> None:
    """Give a caller that holds the token the cookie with which a browser loads media."""
    if server.token:
        server.token.set_cookie(response, secure=request.url.scheme == "https")
