"""A real HTTP server for one graph, on a free loopback port."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from lance_mmkg.server import create_app

PATIENCE_SECONDS = 300
MARKUP = "<img src=x onerror=\"document.title='hacked'\"> & <b>bold</b>"
"""Text that must stay text wherever it is shown."""


@contextmanager
def running(graph, **options):
    """Serve the graph, and give a client whose base URL is the API's root."""
    config = uvicorn.Config(
        create_app(graph, **options),
        log_level="warning",
        ws="none",
        # Closing an idle connection could race with a client's reusing it.
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            with httpx.Client(
                base_url=base_url, timeout=PATIENCE_SECONDS, trust_env=False
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def site(client, path="/"):
    """An address on the client's server that is outside the API."""
    return str(client.base_url.join(path))


def wait_for(condition):
    """Poll until the condition gives a true value, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return value


def finished(client, accepted):
    """The outcome of the job that an upload's response names."""
    assert accepted.status_code == 202, accepted.text

    def outcome():
        job = client.get(accepted.headers["location"]).json()
        return job if job["status"] in ("completed", "failed") else None

    return wait_for(outcome)


def refusal(response):
    """The status and the stated cause."""
    return response.status_code, response.json()["detail"]
