"""No local path leaves by HTTP or MCP."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InternalError, MediaError, ModelError, QueryError, StoreError
from lance_mmkg.mcp_server import create_server
from lance_mmkg.messages import public_message
from lance_mmkg.server.routes.query import ARROW
from mcp import Client
from support.searching import node
from support.server import finished, refusal, running

URLS = {
    "file:///home/ann/private/a.mp4": None,
    "FILE://nas/private/a.mp4": None,
    "/home/ann/private/a.mp4": None,
    "private/a.mp4": None,
    "C:\\private\\a.mp4": None,
    "https://example.invalid/a.mp4": "https://example.invalid/a.mp4",
    "s3://bucket/a.mp4": "s3://bucket/a.mp4",
    "upload.mp4": "upload.mp4",
}


def add(graph, name, url):
    frame = node(name, "IMAGE", 0, 0, name) | {"blob_data": b"bytes"}
    graph.append(
        [frame | {"metadata": {"codec": "jpeg", "source_url": url}}],
        assets=[{"id": name, "name": name, "source_url": url}],
    )


def call(graph, tool, **arguments):
    async def once():
        async with Client(create_server(graph, Path(graph.uri).parent)) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(once())


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    graph = MediaGraph.create(tmp_path_factory.mktemp("paths") / "library", embedding_dim=2)
    for number, url in enumerate(URLS):
        add(graph, f"n{number}", url)
    graph.append([node("plain", "IMAGE", 0, 0, None)])
    return graph


@pytest.fixture(scope="module", params=["http", "mcp"])
def rows(request, graph):
    if request.param == "mcp":
        yield lambda query: call(graph, "cypher", query=query).structured_content["rows"]
    else:
        with running(graph) as client:
            yield lambda query: client.post("/query", json={"query": query}).json()["rows"]


@pytest.mark.parametrize(
    "query",
    [
        "MATCH (n:Asset) RETURN n.source_url AS url ORDER BY n.id",
        "MATCH (n:Frame) WHERE n.metadata.codec = 'jpeg' RETURN n.metadata.source_url AS url",
    ],
)
def test_only_a_local_source_url_is_null(rows, graph, query):
    assert [row["url"] for row in rows(query)] == list(URLS.values())
    assert graph.query(query)["url"].to_pylist() == list(URLS)


@pytest.mark.parametrize(
    "query",
    [
        "MATCH (n:Asset) RETURN n, properties(n) AS p, n {.*} AS m",
        "MATCH (n:Media) RETURN n, n.metadata, properties(n) AS p",
        "MATCH (n:Media {id: 'n0'}) RETURN n.metadata['source' + '_url'] AS url",
        "MATCH (n:Asset) RETURN collect(toUpper(n.source_url)) AS urls",
    ],
)
def test_no_form_of_a_node_holds_the_path(rows, graph, query):
    assert "private" in str(graph.query(query).to_pylist()).lower()
    assert "private" not in json.dumps(rows(query)).lower()


def test_a_filter_cannot_test_the_path(rows):
    assert rows("MATCH (n:Asset) WHERE n.source_url CONTAINS 'private' RETURN n.id") == []
    assert rows("MATCH (n:Asset {source_url: 'private/a.mp4'}) RETURN n.id") == []
    assert rows("MATCH (n:Media {id: 'plain'}) RETURN n.metadata AS m") == [{"m": None}]


def test_arrows_buffers_do_not_hold_the_path_behind_a_null(graph):
    body = {"query": "MATCH (a:Asset), (n:Media) RETURN a, n"}
    with running(graph) as client:
        response = client.post("/query", json=body, headers={"Accept": ARROW})
    assert b"upload.mp4" in response.content
    assert b"private" not in response.content


def test_paths_stay_hidden_in_later_versions(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    query = {"query": "MATCH (n:Asset) RETURN count(n) AS all, count(n.source_url) AS shown"}
    with running(graph) as client:
        for count in (1, 2):
            add(graph, f"n{count}", "/private/a.mp4")
            assert graph.query(query["query"])["shown"].to_pylist() == [count]
            assert client.post("/query", json=query).json()["rows"] == [{"all": count, "shown": 0}]


@pytest.mark.parametrize("lost", ["MediaNodes.lance/data", "MediaNodes.lance", "."])
def test_a_damaged_graph_is_reported_without_its_place(tmp_path, lost):
    graph = MediaGraph.create(tmp_path / "my private é" / "library", embedding_dim=2)
    add(graph, "n", None)
    graph = MediaGraph.open(graph.uri)
    query = "MATCH (n:Media) RETURN n.blob_data"
    with running(graph) as client:
        shutil.rmtree(Path(graph.uri, lost).resolve())
        responses = [client.post("/query", json={"query": query}), client.get("/media/n")]
    assert all(response.status_code >= 400 for response in responses)
    result = call(graph, "cypher", query=query)
    assert result.is_error
    for text in (*(response.text for response in responses), result.content[0].text):
        assert "private" not in text
        assert tmp_path.name not in text


REST = "... (the server's log has the rest)"


@pytest.mark.parametrize(
    ("failure", "shown"),
    [
        (StoreError("the graph at /srv/my lib is closed"), "the graph at <graph> is closed"),
        (QueryError("srv/my%20lib/a.lance/b is damaged"), "<graph>/a.lance/b is damaged"),
        (QueryError("expected a number\nRETURN a/b/c /2"), "expected a number\nRETURN a/b/c /2"),
        (ModelError("cannot load 'local-dir:/home/a b/model': gone"), f"cannot load '{REST}"),
        (ModelError("no file in ~/models"), f"no file in {REST}"),
        (MediaError("a.png: cannot read '/tmp/x/upload'"), f"a.png: cannot read '{REST}"),
        (OSError("Not found: home/ann/cache/x"), f"Not found: {REST}"),
        (ModelError("http://localhost:1/v1 lacks org/m"), "http://localhost:1/v1 lacks org/m"),
    ],
)
def test_a_message_keeps_its_cause_and_loses_its_paths(failure, shown, caplog):
    assert public_message(failure, "/srv/my lib") == shown
    assert (repr(str(failure)) in caplog.text) == (shown != str(failure))


def test_a_failed_job_names_no_path(tmp_path):
    class Failing(MediaIngestor):
        def ingest(self, path, **options):
            raise MediaError(f"a.mp4: cannot open {path}")

    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    with running(graph, ingestor=Failing(graph)) as client:
        job = finished(client, client.post("/videos/ingest", files={"file": ("a.mp4", b"x")}))
    assert job["error"] == f"a.mp4: cannot open {REST}"


def test_an_internal_fault_is_reported_with_its_place_in_the_source(graph, mmkg, monkeypatch):
    def panic(*arguments, **options):
        raise InternalError("index out of bounds at /home/builder/.cargo/arrow/src/take.rs:7:1")

    monkeypatch.setattr(MediaGraph, "stream", panic)
    monkeypatch.setattr(MediaGraph, "query", panic)
    with running(graph) as client:
        status, detail = refusal(client.post("/query", json={"query": "RETURN 1"}))
    assert status == 500
    for text in (detail, call(graph, "cypher", query="RETURN 1").content[0].text):
        assert text.endswith("please report it: index out of bounds at arrow/src/take.rs:7:1")
    result = mmkg("query", graph.uri, "RETURN 1")
    assert (result.code, result.err.count("\n")) == (70, 1)
    assert "please report it" in result.err
