"""Cypher on a media graph alone: numbers as seconds, and patterns that can never hold."""

import re
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph, QueryError
from support.small_graph import rows_of


def node(key, kind, start, end, **more):
    return {"id": key, "type": kind, "start_time": start, "end_time": end, "asset_id": "v"} | more


def edge(source, kind, target):
    return {"source_id": source, "type": kind, "target_id": target}


def build(folder):
    graph = MediaGraph.create(folder, embedding_dim=2)
    graph.add_types(entities=["COMPANY"], edges={"WORKS_FOR": ("Person", "Company")})
    graph.add_columns("MediaNodes", pa.field("shot_at", pa.timestamp("us")))
    frames = [0.1, 10.0, 25.0, 25.5]
    graph.append(
        [
            *(node(f"f{n}", "IMAGE", at, at, embedding=[1.0, n]) for n, at in enumerate(frames)),
            node("c0", "VIDEO_CLIP", 0.0, 4.5),
            node("c1", "VIDEO_CLIP", 4.5, 30.0),
            node("s0", "AUDIO_SEGMENT", 5.0, 6.0, text="hello"),
        ],
        [
            edge("f0", "NEXT_FRAME", "f1"),
            edge("c0", "NEXT_SCENE", "c1"),
            edge("f0", "PART_OF", "c0"),
        ],
        [edge("c0", "APPEARS_IN", "ada")],
        [{"id": "ada", "type": "PERSON", "name": "Ada"}],
        assets=[{"id": "v", "name": "v.mp4", "duration": 30.0}],
    )
    return graph


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return build(tmp_path_factory.mktemp("language") / "graph")


@pytest.mark.parametrize(
    ("condition", "due"),
    {
        "f.start_time <= 25": "f0 f1 f2",
        "10 < f.start_time < 25.5": "f2",
        "f.start_time = 0.1": "f0",
        "f.start_time >= $ten": "f1 f2 f3",
        "f.start_time IN [10, 25.5]": "f1 f3",
        "f.start_time IN [25]": "f2",
        "any(at IN [0.1, 25] WHERE f.start_time = at)": "f0 f2",
        "f.start_time + 5 > 30": "f3",
        "30 - f.start_time < 5": "f3",
        "f.start_time - 0.5 = 25": "f3",
        "f.start_time > duration('PT25S')": "f3",
        "f.start_time % 5 = 0": "f1 f2",
        "toInteger(f.start_time / 10) = 2": "f2 f3",
        "f.start_time < 1e300 AND f.start_time > -1 / 0.0": "f0 f1 f2 f3",
        "f.start_time < 0 / 0.0": "",
        "f.start_time = '1970-01-01T00:00:10'": "f1",
        "EXISTS { MATCH (a:Asset) WHERE f.start_time > a.duration - 5 }": "f3",
        "EXISTS { MATCH (s:AudioSegment) WHERE abs(f.start_time - s.end_time) <= 4 }": "f1",
    }.items(),
)
def test_a_number_beside_a_time_is_seconds(graph, condition, due):
    found = graph.query(f"MATCH (f:Frame) WHERE {condition} RETURN f.id ORDER BY f.id", {"ten": 10})
    assert found["f.id"].to_pylist() == due.split()


LENGTH = "(c.end_time - c.start_time)"


@pytest.mark.parametrize(
    ("expression", "due"),
    {
        f"collect(toFloat({LENGTH}))": [4.5, 25.5],
        "collect(toFloat(c.start_time))": [0.0, 4.5],
        f"collect({LENGTH} > 5)": [False, True],
        f"collect(round({LENGTH}))": [5.0, 26.0],
        f"max({LENGTH} + 1)": timedelta(seconds=26.5),
        f"toFloat(sum({LENGTH}) / 60)": 0.5,
        f"min(51 / {LENGTH})": 2.0,
        "avg(c.start_time)": 2.25,
        f"percentileCont({LENGTH}, 0.5)": 15.0,
        "max(c.end_time) - 1": datetime(1970, 1, 1, 0, 0, 29),
        f"sum(CASE WHEN c.id = 'c0' THEN {LENGTH} ELSE 0 END)": timedelta(seconds=4.5),
        f"collect(coalesce(nullIf({LENGTH}, 4.5), 0))": [timedelta(), timedelta(seconds=25.5)],
        "reduce(t = 0, x IN collect(c) | t + (x.end_time - x.start_time))": timedelta(seconds=30),
        f"[x IN [1, max({LENGTH})] | toFloat(x + 1)]": [2.0, 26.5],
    }.items(),
)
def test_times_and_lengths_are_computed_with_as_seconds(graph, expression, due):
    query = f"MATCH (c:Clip) WITH c ORDER BY c.start_time RETURN {expression}"
    assert rows_of(graph.query(query)) == [[due]]


def test_other_times_are_not_seconds(graph, engine):
    refused = [
        (graph.query, "MATCH (f:Frame) WHERE f.shot_at > 2020 RETURN f"),
        (graph.query, "MATCH (a:Asset) WHERE a.ingested_at > 2020 RETURN a"),
        (engine.execute, "MATCH (c:Clip) WHERE c.start_time <= 25 RETURN c"),
    ]
    for run, query in refused:
        with pytest.raises(QueryError, match="write a time as text") as refusal:
            run(query)
        assert "epochSeconds" not in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "remedy"),
    {
        "(:Person)-[:APPEARS_IN]->(:Clip)": "other way, so write (:Person)<-[:APPEARS_IN]-(:Clip)",
        "(p:Person), (p)-[:APPEARS_IN]->(c)": "write (:Person)<-[:APPEARS_IN]-(c)",
        "(p:Person) WITH p OPTIONAL MATCH (p)-[:MENTIONED]->()": "write (p)<-[:MENTIONED]-()",
        "(c:Clip) WITH c AS d WHERE NOT (d)-[:PART_OF]->(:Frame)": "write (d)<-[:PART_OF]-(:Frame)",
        "(:Person)-->(:Frame)": "write (:Person)<--(:Frame)",
        "(:Company)-[:WORKS_FOR]->(:Person)": "write (:Company)<-[:WORKS_FOR]-(:Person)",
        "(:Frame)-[:SPOKEN_BY]->(:Person)": "(:Frame)-[:APPEARS_IN]->(:Person)",
        "(:Frame)-[:PART_OF]->(:Asset)": "write (:Frame)-[:IN_ASSET]->(:Asset)",
        "(:Frame)--(:Asset)": "write (:Frame)-[:IN_ASSET]->(:Asset)",
        "(:Clip)-[:NEXT_FRAME*1..3]->(:Clip)": "(:Clip)-[:NEXT_SCENE]->(:Clip)",
        "(:Frame)-[:NEXT]->(:AudioSegment)": "temporal_overlaps",
        "(:Person)-[:CONTAINS]-(:Object)": "there is (:Media)-[:CONTAINS]->(:Entity)",
        "(:Frame)-[:CONTAINS]->(o)-[:PART_OF]->()": "(o)-[:PART_OF]->() can never match",
        "((:Person)-[:APPEARS_IN]->(:Clip))+": "points the other way",
        "(:Frame:Clip)": "write :Frame|Clip for either",
        "(n:Person) MATCH (n:Clip)": "use another variable",
    }.items(),
)
def test_a_pattern_that_can_never_hold_says_what_would(graph, pattern, remedy):
    with pytest.raises(QueryError, match=re.escape(remedy)):
        graph.query(f"MATCH {pattern} RETURN 1")


@pytest.mark.parametrize(
    ("pattern", "count"),
    {
        "(:Person)-[:APPEARS_IN]-(:Clip)": 1,
        "(:Person)-[:WORKS_FOR]->(:Company)": 0,
        "(:AudioSegment)-[:PART_OF|NEXT]->(:Clip)": 0,
        "(:Frame)-[*2]->(:Person)": 1,
        "(:Person)-[:NEXT*0..]->()": 1,
        "(:Media:Frame)-[:!NEXT]->()": 1,
        "(:Media&!Frame)-[:!NEXT_FRAME&!APPEARS_IN]->()": 1,
        "(:Frame)-[:!NEXT_FRAME]->()": 1,
        "(n:Person) WHERE n:Clip": 0,
    }.items(),
)
def test_a_pattern_that_could_hold_is_answered(graph, pattern, count):
    assert rows_of(graph.query(f"MATCH {pattern} RETURN count(*)")) == [[count]]


def test_a_variable_of_a_union_may_have_either_label(graph):
    query = """CALL { MATCH (n:Frame) RETURN n UNION MATCH (n:Clip) RETURN n }
        MATCH (n)-[:NEXT_SCENE]->(m) RETURN m.id"""
    assert rows_of(graph.query(query)) == [["c1"]]


@pytest.mark.parametrize(
    "start", ["(n:Person)", "(n:AudioSegment)", "(s:AudioSegment) WITH s AS n"]
)
def test_a_label_with_no_vector_is_not_compared_as_a_picture(graph, start):
    with pytest.raises(QueryError, match="use it on a Frame or a Clip"):
        graph.query(f"MATCH {start} RETURN visual_similarity(n, [1, 0])")


def test_unusual_rows_are_still_found(tmp_path):
    graph = build(tmp_path / "graph")
    sound = node("s1", "AUDIO_SEGMENT", 7.0, 8.0, embedding=[1.0, 0.0])
    graph.append([sound], [edge("c0", "PART_OF", "c1")])
    query = """MATCH (:Clip)-[:PART_OF]->(c:Clip), (s:AudioSegment)
        RETURN c.id, max(visual_similarity(s, [1, 0]))"""
    assert rows_of(graph.query(query)) == [["c1", 1.0]]
