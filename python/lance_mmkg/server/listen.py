"""Runs the application on a port."""

import socket

import uvicorn

from lance_mmkg.cli.output import print_lines
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.ingest import MediaIngestor
from lance_mmkg.server.app import create_app
from lance_mmkg.server.guard import is_loopback
from lance_mmkg.server.limits import Limits

_SHUTDOWN_SECONDS = 5


def serve(
    graph: MediaGraph,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    token: str | None = None,
    limits: Limits | None = None,
    ingestor: MediaIngestor | None = None,
) -> None:
    """Print the server's address and answer requests until interrupted. Port 0 picks a free one.

    Raises `InvalidInputError` if the port is taken, or `host` is not loopback and has no token.
    """
    if token is None and not is_loopback(host):
        raise InvalidInputError(
            f"other machines can reach {host}, so it needs a token: set MMKG_TOKEN or pass --token"
        )
    app = create_app(graph, token=token, limits=limits, ingestor=ingestor)
    config = uvicorn.Config(
        app, log_level="warning", ws="none", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    with _listen(host, port) as listener:
        shown = f"[{host}]" if listener.family == socket.AF_INET6 else host
        address = f"http://{shown}:{listener.getsockname()[1]}"
        print_lines(f"Serving {graph.uri} at {address} (API docs: {address}/docs)")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InvalidInputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
