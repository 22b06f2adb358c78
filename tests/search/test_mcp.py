"""`mmkg mcp`, through the official client."""

import asyncio
import base64
import io
import os
import sys

import av
import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.mcp_server import create_server
from mcp import Client, StdioServerParameters, stdio_client
from PIL import Image
from support.searching import node


def call(server, tool, **arguments):
    async def once():
        async with Client(server) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(once())


def test_a_whole_job_over_stdio(footage, tmp_path):
    command = ["-m", "lance_mmkg.cli", "mcp", footage.uri, "--out", str(tmp_path / "films")]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))

    async def job():
        async with Client(stdio_client(server)) as client:

            async def result(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            tools = {tool.name for tool in (await client.list_tools()).tools}
            assert tools == {"schema", "search", "cypher", "frames", "transcript", "supercut"}

            schema = await result("schema")
            assert "Frame" in schema["nodes"][0]["labels"]
            text = "a bicycle leaning against a wall"
            flashback = await result("cypher", query=schema["example"], parameters={"q": text})
            assert len(flashback["rows"]) >= 4

            (moment,) = (await result("search", query=text, top_k=1))["results"]
            ids = [moment["frame_id"], moment["play_id"]]
            content = (await client.call_tool("frames", {"node_ids": ids})).content
            assert [block.text for block in content[::2]] == ids
            for block in content[1::2]:
                assert Image.open(io.BytesIO(base64.b64decode(block.data))).size == (640, 272)

            return await result("supercut", node_ids=moment["clip_ids"])

    film = asyncio.run(job())
    assert film["path"] == "supercut.mp4"
    with av.open(tmp_path / "films" / film["path"]) as container:
        assert container.duration / av.time_base == pytest.approx(film["duration"], abs=0.1)
        assert film["duration"] > 2


def test_rows_are_capped_and_bytes_are_sizes(footage, tmp_path):
    server = create_server(footage, tmp_path)
    many = call(server, "cypher", query="MATCH (a:Frame), (b:Media) RETURN a.blob_data AS jpeg")
    assert many.structured_content["truncated"]
    assert len(many.structured_content["rows"]) == 200
    assert many.structured_content["rows"][0]["jpeg"]["bytes"] > 1000


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("cypher", {"query": "MATCH (n:Fram) RETURN n.id"}, "Frame"),
        ("cypher", {"query": "RETURN range(1, 100000)"}, "the limit is 100,000"),
        ("search", {"query": " "}, "empty"),
        ("transcript", {"video_id": "lost.mp4"}, "lost.mp4"),
        ("transcript", {"video_id": "bikes.mp4", "start": 5, "end": 1}, "from 5.0 to 1.0"),
        ("frames", {}, "either"),
        ("frames", {"video_id": "bikes.mp4", "start": 99}, "no frames"),
        ("supercut", {}, "either"),
        ("frames", {"node_ids": ["missing"]}, "missing"),
        ("frames", {"node_ids": ["said-0"]}, "no picture"),
        ("frames", {"node_ids": ["x"] * 13}, "1 to 12"),
        ("supercut", {"node_ids": ["said-0"], "file_name": "../up.mp4"}, "plain name"),
        ("supercut", {"node_ids": ["said-0"], "file_name": "mine.mp4"}, "exists"),
    ],
)
def test_failures_tell_the_model_their_cause(footage, tmp_path, tool, arguments, cause):
    (tmp_path / "mine.mp4").write_text("keep")
    result = call(create_server(footage, tmp_path), tool, **arguments)
    assert result.is_error
    assert cause in result.content[0].text
    assert str(tmp_path) not in result.content[0].text
    assert (tmp_path / "mine.mp4").read_text() == "keep"


def test_a_node_shows_the_size_of_its_vector(footage, tmp_path):
    query = """
        MATCH path = (f:Frame)-[:PART_OF]->(c) OPTIONAL MATCH (f)-[:CONTAINS]->(none)
        RETURN f, path, [c] AS list, none, f.embedding[..2] AS numbers, [1, c, "a", f] AS mixed
        LIMIT 10"""
    rows = call(create_server(footage, tmp_path), "cypher", query=query).structured_content["rows"]
    assert len(rows) == 10
    for row in rows:
        for found in (row["f"], *row["path"]["nodes"], *row["list"], *row["mixed"][1::2]):
            assert found["embedding"] == {"dimensions": footage.embedding_dim}
        assert (row["none"], len(row["numbers"])) == (None, 2)


def test_a_reply_stays_under_a_megabyte(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    noise, jpeg = np.random.default_rng(0).integers(0, 255, (700, 700, 3), np.uint8), io.BytesIO()
    Image.fromarray(noise).save(jpeg, "JPEG", quality=95)
    pictures = [
        node(f"f{n}", "IMAGE", n, n, "a") | {"blob_data": jpeg.getvalue()} for n in range(12)
    ]
    said = [node(f"s{n}", "AUDIO_SEGMENT", n, n + 1, "a", text="😀" * 9000) for n in range(20)]
    graph.append(pictures + said)
    server = create_server(graph, tmp_path)
    results = [
        call(server, "frames", video_id="a"),
        call(server, "cypher", query="MATCH (s:AudioSegment) RETURN s"),
        call(
            server, "cypher", query="RETURN [[[[[[[[[[ [n IN range(1, 45000) | 0] ]]]]]]]]]] AS l"
        ),
        call(server, "transcript", video_id="a"),
    ]
    for result in results:
        assert not result.is_error
        assert len(result.model_dump_json().encode()) < 1_000_000
    assert len(results[0].content) == 24
    assert results[1].structured_content["truncated"]
    page = results[3].structured_content
    rest = call(server, "transcript", video_id="a", start=page["next_start"]).structured_content
    assert [line["start"] for line in page["lines"] + rest["lines"]] == list(range(20))
    assert rest["next_start"] is None


def test_later_commits_are_seen(tmp_path):
    writer = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    server = create_server(MediaGraph.open(writer.uri), tmp_path)
    writer.append(media=[node("new", "IMAGE", 0, 0, "a")])
    result = call(server, "cypher", query="MATCH (n:Frame) RETURN n.id")
    assert result.structured_content == {"rows": [{"n.id": "new"}], "truncated": False}
