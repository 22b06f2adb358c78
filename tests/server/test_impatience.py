"""Work stops when nobody waits for it any more, and leaves nothing behind."""

import asyncio
import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.cancellation import cancel_event, cancellable
from lance_mmkg.errors import QueryCancelledError
from lance_mmkg.mcp_server import create_server
from lance_mmkg.scratch import clear_abandoned, scratch_folder
from lance_mmkg.server import Limits
from mcp import Client
from support.searching import ScriptedChat
from support.server import PATIENCE_SECONDS, running, wait_for

ENDLESS = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN sum(a % b)"


@pytest.fixture
def graph(tmp_path):
    return MediaGraph.create(tmp_path / "library", embedding_dim=2)


@pytest.fixture
def queries(monkeypatch):
    """How each streamed query has fared: None while it runs, and then its error or its rows."""
    outcomes, stream = {}, MediaGraph.stream

    def recorded(self, *arguments, **options):
        outcomes[key := object()] = None
        try:
            outcomes[key] = table = stream(self, *arguments, **options).read_all()
        except Exception as error:
            outcomes[key] = type(error)
            raise
        return table.to_reader()

    monkeypatch.setattr(MediaGraph, "stream", recorded)
    return outcomes


def send(client, path, body, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port)
    headers["Content-Type"] = "application/json"
    connection.request("POST", f"/api/v1{path}", json.dumps(body), headers)
    return connection


def test_a_running_query_stops_and_a_waiting_one_never_starts(graph, queries):
    with running(graph, limits=Limits(query_seconds=PATIENCE_SECONDS)) as client:
        first = [send(client, "/query", {"query": ENDLESS}) for _ in range(4)]
        wait_for(lambda: len(queries) == 4)
        for _ in range(4):
            send(client, "/query", {"query": ENDLESS}).close()
        client.get("/videos")
        for connection in first:
            connection.close()
        assert client.post("/query", json={"query": "RETURN 1 AS n"}).json()["rows"] == [{"n": 1}]
        wait_for(lambda: None not in queries.values())
    assert list(queries.values())[:-1] == [QueryCancelledError] * 4


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_chat_stops_with_its_client(graph, monkeypatch, accept):
    asked, told_to_stop = threading.Event(), []

    class Slow(ScriptedChat):
        def _generate(self, messages, max_tokens):
            asked.set()
            told_to_stop.append(cancel_event().wait(PATIENCE_SECONDS))
            return ""

    monkeypatch.setattr("lance_mmkg.agent.asking.chat_model", Slow)
    with running(graph) as client:
        connection = send(client, "/chat", {"query": "Any cats?"}, Accept=accept)
        wait_for(asked.is_set)
        connection.close()
        wait_for(lambda: told_to_stop)
    assert told_to_stop == [True]


def test_a_cancelled_mcp_call_stops_its_query(graph, queries, tmp_path):
    async def cancel_a_call():
        async with Client(create_server(graph, tmp_path)) as client:
            call = asyncio.create_task(client.call_tool("cypher", {"query": ENDLESS}))
            await asyncio.to_thread(wait_for, lambda: queries)
            call.cancel()
            await asyncio.to_thread(wait_for, lambda: None not in queries.values())

    asyncio.run(cancel_a_call())
    assert list(queries.values()) == [QueryCancelledError]


KILLED_WITH_AN_UPLOAD = """
import io, os, signal, sys
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.server.jobs import Jobs

class Dying(MediaIngestor):
    def ingest(self, *arguments, **options):
        os.kill(os.getpid(), signal.SIGKILL)

Jobs(Dying(MediaGraph.open(sys.argv[1])), 1).submit(io.BytesIO(b"private"), "a.mp4")
"""


def test_a_killed_servers_uploads_are_cleared_at_the_next_start(graph, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    (temporary / "mmkg-mine").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    killed = subprocess.run([sys.executable, "-c", KILLED_WITH_AN_UPLOAD, graph.uri])
    assert killed.returncode == -signal.SIGKILL
    assert [file.read_bytes() for file in temporary.glob("*/upload")] == [b"private"]
    with scratch_folder() as in_use, running(graph):
        assert set(temporary.iterdir()) == {in_use, temporary / "mmkg-mine"}


def test_the_first_releases_uploads_are_cleared_once_they_are_old(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    days = {"mmkg-dead_123/upload": 2, "mmkg-live_123/upload": 0, "mmkg-my_notes/notes": 2}
    for path, age in days.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
        os.utime(tmp_path / path, (time.time() - age * 86400,) * 2)
    clear_abandoned()
    assert sorted(path.name for path in tmp_path.glob("mmkg-*")) == [
        "mmkg-live_123",
        "mmkg-my_notes",
    ]


@pytest.mark.parametrize("work", ["search", "supercut"])
def test_a_search_and_a_supercut_stop_too(library, tmp_path, work):
    clips = library.query("MATCH (c:Clip) RETURN c.id")["c.id"].to_pylist()
    arguments = ["a taxi"] if work == "search" else [clips, tmp_path / "film.mp4"]
    with cancellable() as cancel, pytest.raises(QueryCancelledError):
        cancel.set()
        getattr(library, work)(*arguments)
    assert not list(tmp_path.iterdir())
