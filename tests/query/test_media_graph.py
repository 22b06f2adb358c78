"""Cypher on a `MediaGraph`: from Python, from the command line and as SQL."""

from datetime import datetime
from pathlib import Path

import datafusion
import pytest
from lance_mmkg import CypherQuery, MediaGraph, sql
from support.small_graph import rows_of

JPEG = b"\xff\xd8\xff\xe0" + bytes(2000)
FLASHBACK = """
// Flashback: find the moment, return the five seconds before it.
MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $crash) DESC LIMIT 1
UNWIND temporal_window(n, before=5) AS m WITH m WHERE m:Frame
RETURN m.start_time, m.blob_data ORDER BY m.start_time
"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Ten frames and two clips of one video, and a frame of another."""

    def node(key, kind, start, end, embedding, asset="video", text=None):
        payload = JPEG + key.encode() if kind == "IMAGE" else key.encode()
        times = {"start_time": float(start), "end_time": float(end)}
        return dict(
            id=key,
            type=kind,
            blob_data=payload,
            embedding=embedding,
            asset_id=asset,
            text=text,
            **times,
        )

    def edges(kind, pairs):
        return [{"source_id": a, "target_id": b, "type": kind} for a, b in pairs]

    graph = MediaGraph.create(tmp_path_factory.mktemp("graphs") / "library", embedding_dim=2)
    graph.append(
        media=[
            *(node(f"f{n}", "IMAGE", n, n, [1.0, float(n == 7)]) for n in range(10)),
            node("other", "IMAGE", 4, 4, [1.0, 0.0], asset="photo"),
            node("c0", "VIDEO_CLIP", 0, 5, [1.0, 0.0]),
            node("c1", "VIDEO_CLIP", 5, 10, [0.0, 1.0]),
            node("s0", "AUDIO_SEGMENT", 1, 2, None, text="[bold]\x1b[2J"),
        ],
        temporal_edges=edges("NEXT_FRAME", [(f"f{n}", f"f{n + 1}") for n in range(9)])
        + edges("NEXT_SCENE", [("c0", "c1")])
        + edges("PART_OF", [(f"f{n}", f"c{n // 5}") for n in range(10)]),
        semantic_edges=edges("APPEARS_IN", [("c0", "ceo"), ("c1", "ceo")])
        + edges("CONTAINS", [("c1", "car")]),
        entities=[
            {"id": "ceo", "type": "PERSON", "name": "CEO"},
            {"id": "car", "type": "OBJECT", "name": "car"},
        ],
        assets=[{"id": "video", "name": "video.mp4"}, {"id": "photo", "name": "photo.jpg"}],
    )
    return graph


def test_the_four_headline_queries(graph):
    smiling = """MATCH (p:Person {name: "CEO"})<--(c:VideoClip)
        WHERE vector.similarity(c.embedding, $smile_vector) > 0.8 RETURN c.blob_data"""
    assert rows_of(graph.query(smiling, {"smile_vector": [0.1, 1]})) == [[b"c1"]]

    due = [[datetime(1970, 1, 1, second=n), JPEG + b"f%d" % n] for n in range(2, 7)]
    assert rows_of(CypherQuery(FLASHBACK).with_parameter("crash", [1, 1]).execute(graph)) == due

    before = "MATCH (a:Frame {id: $id})<-[:NEXT_FRAME*1..5]-(b:Frame) RETURN b.id, b.blob_data"
    assert sorted(rows_of(graph.query(before, {"id": "f2"}))) == [
        ["f0", JPEG + b"f0"],
        ["f1", JPEG + b"f1"],
    ]
    assert rows_of(graph.query("MATCH (a:Clip)-->(b:Clip) RETURN a.id, b.id")) == [["c0", "c1"]]


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("(n)", 18),
        ("(n:Media)", 14),
        ("(n:Image:Frame:Media)", 11),
        ("(n:Clip|VideoClip)", 2),
        ("(n:Media&!Image)", 3),
        ("(n:AudioSegment)", 1),
        ("(n:Entity)", 2),
        ("(n:Location)", 0),
        ("(n:Asset)", 2),
        ("()-->()", 23),
        ("()-[:NEXT]->()", 10),
        ("()-[:NEXT|NEXT_FRAME]->()", 10),
        ("(:Object)--(:Clip)--(:Person)", 1),
        ("(a)-[:NEXT]->(b)<-[:NEXT_FRAME]-(c)", 0),
        ("({id: 'f0'})-[:NEXT|NEXT_FRAME*]->()", 9),
    ],
)
def test_an_alias_never_matches_a_row_twice(graph, pattern, count):
    assert rows_of(graph.query(f"MATCH {pattern} RETURN count(*)")) == [[count]]


def test_an_edge_has_its_stored_type(graph):
    result = graph.query("MATCH (:Clip)-[r:NEXT]->(n) RETURN type(r), labels(n)")
    assert rows_of(result) == [["NEXT_SCENE", ["Clip", "VideoClip", "Media"]]]


def test_the_command_prints_sizes_and_inert_text(graph, mmkg):
    query = "MATCH (n:Media) WHERE n.id IN $ids RETURN n.blob_data AS b, n.text AS t ORDER BY n.id"
    result = mmkg("query", graph.uri, query, "--param", 'ids=["f1", "s0"]')
    assert result.out.splitlines() == [
        "b          t",
        "---------  -------------",
        "<2.0 kB>   null",
        "<2 bytes>  [bold]\\x1b[2J",
        "(2 rows)",
    ]


def test_the_command_reads_parameters_and_prints_json(graph, mmkg, tmp_path):
    (tmp_path / "picture").write_bytes(b"c1")
    query = (
        "MATCH (n:Clip) WHERE n.blob_data = $file "
        "RETURN $text AS text, n.start_time AS t, n.end_time - n.start_time AS d, "
        "[n.blob_data] AS b, 0.0 / 0 AS nan"
    )
    options = "--param", f"file=@{tmp_path / 'picture'}", "--param", "text=a=b c", "--json"
    assert mmkg("query", graph.uri, query, *options).json == [
        {"text": "a=b c", "t": "1970-01-01T00:00:05", "d": 5.0, "b": [{"bytes": 2}], "nan": None}
    ]


def test_the_command_saves_payloads_and_overwrites_nothing(graph, mmkg, tmp_path):
    arguments = "query", graph.uri, FLASHBACK, "--param", "crash=[1, 1]", "--out", tmp_path / "out"
    first = [Path(row["m.blob_data"]["path"]) for row in mmkg(*arguments, "--json").json]
    assert [file.read_bytes() for file in first] == [JPEG + b"f%d" % n for n in range(2, 7)]
    assert "000010.jpg" in mmkg(*arguments).out
    assert sorted((tmp_path / "out").iterdir())[:5] == first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["MATCH (n:Frme) RETURN n"], "Frame"),
        (["MATCH (n RETURN n"], "column 10"),
        (["RETURN $q"], "q"),
        (["RETURN [date('2026-01-01') + duration({days: 9000000})]"], "9999"),
        (["RETURN $q", "--param", "q=@no-such-file"], "no-such-file"),
    ],
)
def test_the_command_fails_on_one_line(graph, mmkg, arguments, message):
    result = mmkg("query", graph.uri, *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


def test_the_command_explains(graph, mmkg):
    result = mmkg("query", graph.uri, FLASHBACK, "--param", "crash=[1, 1]", "--explain")
    assert result.out.strip() == graph.explain(FLASHBACK, {"crash": [1, 1]}).strip()


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT count(*) FROM MediaNodes", [[14]]),
        ("SELECT count(*) FROM MediaNodes WHERE text NOT IN ('a', 'b', 'c', 'd', 'e')", [[1]]),
        ("SELECT blob_data FROM MediaNodes WHERE id = 'c1'", [[b"c1"]]),
        ("SELECT count(*) FROM MediaNodes WHERE type = 'IMAGE' AND text IS NULL", [[11]]),
        ("SELECT id FROM MediaNodes WHERE start_time > TIMESTAMP '1970-01-01 00:00:08'", [["f9"]]),
        (
            "SELECT id FROM MediaNodes WHERE metadata['codec'] = 'vp9' OR id IN ('f1', 'x')",
            [["f1"]],
        ),
        ("SELECT id FROM MediaNodes WHERE vector.similarity(embedding, [0, 1]) > 0.9", [["c1"]]),
        (
            "SELECT visual_similarity(embedding, [0.0, 1.0]) FROM MediaNodes WHERE id = 's0'",
            [[None]],
        ),
        (
            "SELECT vector_distance([0, 0], [3, 4], 'l2'), "
            "vector.similarity.cosine([1, 0], [0, 1])",
            [[5.0, 0.5]],
        ),
        (
            "SELECT m.blob_data FROM MediaNodes m JOIN SemanticEdges s ON s.source_id = m.id "
            "JOIN Entities e ON e.id = s.target_id WHERE e.name = 'car'",
            [[b"c1"]],
        ),
    ],
)
def test_sql(graph, query, rows):
    context = datafusion.SessionContext()
    sql.register(context, graph)
    sql.register(context, graph)
    assert rows_of(context.sql(query).to_arrow_table()) == rows
