"""The functions of nodes' times: against brute force, and the plans that join by them."""

import random
import re
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, MediaGraph, QueryError, _native
from support.small_graph import config_of, rows_of

LABELS = {"Frame": "IMAGE", "Clip": "VIDEO_CLIP", "AudioSegment": "AUDIO_SEGMENT"}
PLANS = [[], ["index_lookup"], _native.RULES]


def gap(a, b):
    return b["start_time"] - a["end_time"] if a["asset_id"] == b["asset_id"] else None


def overlaps(a, b):
    def holds(node, time):
        return node["start_time"] <= time < node["end_time"] or time == node["start_time"]

    times = (a["start_time"], b["start_time"])
    return a["asset_id"] == b["asset_id"] and any(holds(a, t) and holds(b, t) for t in times)


def gap_is(test):
    return lambda a, b: gap(a, b) is not None and test(gap(a, b))


CONDITIONS = {
    "temporal_overlaps(a, b)": overlaps,
    "temporal_overlaps(b, a) AND a <> b": lambda a, b: overlaps(a, b) and a != b,
    "NOT temporal_overlaps(a, b)": lambda a, b: not overlaps(a, b),
    "0 <= temporal_gap(a, b) <= 3": gap_is(lambda it: 0 <= it <= 3),
    "2.5 > temporal_gap(a, b) > -1": gap_is(lambda it: -1 < it < 2.5),
    "temporal_gap(a, b) = 0": gap_is(lambda it: it == 0),
    "temporal_gap(a, b) <> 0": gap_is(lambda it: it != 0),
    "temporal_gap(a, b) > 12": gap_is(lambda it: it > 12),
    "temporal_gap(a, b) < -12": gap_is(lambda it: it < -12),
    "abs(temporal_gap(a, b)) <= $one": gap_is(lambda it: abs(it) <= 1),
    "abs(temporal_gap(a, b)) > 15": gap_is(lambda it: abs(it) > 15),
    "0 < temporal_gap(a, b) <= duration('PT2S')": gap_is(lambda it: 0 < it <= 2),
    "0 <= temporal_gap(a, b) <= size(b.id)": lambda a, b: gap_is(
        lambda it: 0 <= it <= len(b["id"])
    )(a, b),
    "temporal_gap(a, b) >= 0 AND b.id ENDS WITH right(a.id, 1)": (
        lambda a, b: gap_is(lambda it: it >= 0)(a, b) and a["id"][-1] == b["id"][-1]
    ),
    "temporal_gap(a, b) < 0 AND temporal_gap(b, a) < 0": (
        lambda a, b: gap_is(lambda it: it < 0)(a, b) and gap(b, a) < 0
    ),
    "a.asset_id = b.asset_id AND 0 <= b.start_time - a.end_time <= 3": (
        lambda a, b: a["asset_id"] is not None and gap_is(lambda it: 0 <= it <= 3)(a, b)
    ),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Intervals that often touch, a few long ones, and assets that span commits or are absent."""
    draw, nodes = random.Random(1), []
    for number in range(150):
        kind, start = draw.choice(list(LABELS.values())), draw.randrange(60) / 2
        length = 0 if kind == "IMAGE" else draw.choice([0, 0.5, 1, 2, 4, 25])
        times = {"start_time": start, "end_time": start + length}
        asset = draw.choice(["x", "x", "y", "z", None])
        nodes.append({"id": f"n{number}", "type": kind, "asset_id": asset, **times})
    graph = MediaGraph.create(tmp_path_factory.mktemp("times") / "graph", embedding_dim=2)
    graph.append(nodes[:110], entities=[{"id": "ada", "type": "PERSON", "name": "Ada"}])
    graph.append(nodes[110:])
    graph.delete([node["id"] for node in nodes[:10]])
    return graph, nodes[10:]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_joins_give_what_brute_force_does(library, condition):
    graph, nodes = library
    for left, right in [("AudioSegment", "Frame"), ("Frame", "Clip"), ("Clip", "Clip")]:
        sides = [[n for n in nodes if n["type"] == LABELS[label]] for label in (left, right)]
        pairs = [[a["id"], b["id"]] for a, b in product(*sides) if CONDITIONS[condition](a, b)]
        lone = [[a["id"]] for a in sides[0] if all(a["id"] != pair[0] for pair in pairs)]
        other = f"MATCH (b:{right}) WHERE {condition}"
        queries = {
            f"MATCH (a:{left}) {other} RETURN a.id, b.id": pairs,
            f"MATCH (a:{left}) WHERE NOT EXISTS {{ {other} }} RETURN a.id": lone,
            f"MATCH (a:{left}) RETURN sum(COUNT {{ {other} }})": [[len(pairs)]],
        }
        for (query, due), rules in product(queries.items(), PLANS):
            rows = rows_of(graph.query(query, {"one": 1}, disabled_rules=rules))
            assert sorted(rows) == sorted(due), (query, rules)


@pytest.mark.parametrize("pause", [0, 0.5, 3])
def test_spans_are_what_brute_force_gives(library, pause):
    graph, nodes = library
    short = [node for node in nodes if node["end_time"] - node["start_time"] < 2]
    due = []
    for node in sorted(short, key=lambda it: (it["asset_id"] or "~", it["start_time"])):
        if not due or due[-1][0] != node["asset_id"] or node["start_time"] - due[-1][2] > pause:
            due.append([node["asset_id"], node["start_time"], node["end_time"], set()])
        due[-1][2] = max(due[-1][2], node["end_time"])
        due[-1][3].add(node["id"])

    query = """MATCH (n:Media) WHERE n.end_time - n.start_time < 2 WITH collect(n) AS nodes
        UNWIND temporal_spans(nodes + nodes[..5] + [null], gap=$pause) AS span
        RETURN span.asset_id, toFloat(span.start_time), toFloat(span.end_time),
               [n IN span.nodes | n.id]"""
    rows = rows_of(graph.query(query, {"pause": pause}))
    assert [[*row[:3], set(row[3])] for row in rows] == due
    assert sum(len(row[3]) for row in rows) == len(short)


def test_nodes_without_a_time(library):
    graph, _ = library
    query = """MATCH (a {id: 'n20'}), (b {id: 'ada'}) OPTIONAL MATCH (c:Clip {id: 'none'})
        RETURN temporal_gap(a, b), temporal_overlaps(b, a), temporal_overlaps(a, c),
               temporal_spans([b, c]), temporal_spans([]), temporal_spans(null)"""
    assert rows_of(graph.query(query)) == [[None, None, None, [], [], None]]
    refusals = {
        "temporal_gap(f, p)": "needs a node with a `start_time`",
        "temporal_overlaps(f, 5)": "needs a node",
        "temporal_spans(f)": r"temporal_spans\(collect\(n\)\)",
        "temporal_spans([f], gap=-1)": "zero or more seconds",
        "temporal_spans([f], pause=1)": "there are gap",
    }
    for call, message in refusals.items():
        with pytest.raises(QueryError, match=message):
            graph.query(f"MATCH (f:Frame), (p:Person) RETURN {call}")


def test_nodes_of_different_tables_meet_in_their_own_units():
    noon = datetime(1970, 1, 1, 12)
    tables = {
        "Talk": pa.table({"id": [1], "start_time": [noon], "end_time": [noon + timedelta(0, 5)]}),
        "Mark": pa.table({"id": [2, 3], "start_time": [43204.5, 43205.0]}),
    }
    engine = CypherEngine(config_of(tables), tables)
    query = "MATCH (t:Talk), (m:Mark) WHERE temporal_overlaps(t, m) RETURN m.id, temporal_gap(t, m)"
    assert rows_of(engine.execute(query)) == [[2, -0.5]]
    spans = engine.execute("MATCH (m:Mark) RETURN temporal_spans(collect(m), 1)[0].end_time")
    assert rows_of(spans) == [[43205.0]]


FRAMES = 20_000


@pytest.fixture(scope="module")
def recording():
    """One long asset, in which one segment lasts from start to end."""
    starts = np.arange(0, FRAMES, 5.0)
    speech = {"id": -1 - np.arange(len(starts)), "start_time": starts, "end_time": starts + 4}
    speech["end_time"][0] = FRAMES
    frames = {"id": np.arange(FRAMES), "start_time": np.arange(FRAMES, dtype=float)}
    tables = {"Frame": pa.table(frames), "Speech": pa.table(speech)}
    return CypherEngine(config_of(tables), tables)


@pytest.mark.parametrize(
    "query",
    [
        "MATCH (s:Speech), (f:Frame) WHERE temporal_overlaps(s, f)",
        "MATCH (f:Frame), (s:Speech) WHERE 0 <= temporal_gap(s, f) <= 3",
        "MATCH (f:Frame), (s:Speech) WHERE abs(temporal_gap(f, s)) < 2",
        "MATCH (s:Speech), (f:Frame) WITH temporal_gap(s, f) AS gap WHERE gap >= 0 AND gap < 3",
        "MATCH (s:Speech), (f:Frame) WHERE temporal_gap(s, f) >= 0 AND f.id % 10000 = 9999",
        "MATCH (s:Speech) OPTIONAL MATCH (f:Frame) WHERE temporal_overlaps(s, f)",
        "MATCH (s:Speech) CALL (s) { MATCH (f:Frame) WHERE temporal_overlaps(s, f) RETURN f }",
        "MATCH (f:Frame) WHERE NOT EXISTS { MATCH (s:Speech) WHERE temporal_overlaps(s, f) }",
        "MATCH (f:Frame) WHERE NOT EXISTS { MATCH (s:Speech) WHERE temporal_gap(f, s) > 0 }",
        "MATCH (f:Frame) WHERE EXISTS { MATCH (s:Speech) WHERE temporal_gap(s, f) > 0 RETURN s }",
        "MATCH (f:Frame) WHERE EXISTS { MATCH (s:Speech) WHERE s.start_time > f.start_time }",
    ],
)
def test_no_step_sees_every_pair(recording, query):
    plan = recording.profile(f"{query} RETURN count(*)")
    assert "IntervalJoin" in plan
    assert max(map(int, re.findall(r"gave (\d+)", plan))) <= 4 * FRAMES, plan


def test_a_few_nodes_search_the_time_index(recording):
    plan = recording.profile(
        "MATCH (f:Frame), (s:Speech {id: -9}) WHERE 0 <= temporal_gap(s, f) <= 10 RETURN f.id"
    )
    assert "IntervalJoin: Frame in the time index" in plan
    assert max(map(int, re.findall(r"gave (\d+)", plan))) == 11
