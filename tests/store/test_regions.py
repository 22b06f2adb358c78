"""Faces, detections and screen text: boxes in frames."""

from datetime import timedelta

import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import InvalidInputError
from support.company import edge, entity, rows
from support.files import files_holding

BOX = {"x": 0.25, "y": 0.5, "width": 0.5, "height": 0.125}
REGIONS = "MATCH (r:Region) RETURN r.id ORDER BY r.id"


def region(id_, kind="FACE", **values):
    place = {"asset_id": "a", "start_time": 0, "end_time": 0}
    return {"id": id_, "type": kind, "box": BOX, "confidence": 0.75, **place, **values}


def add_regions(graph):
    graph.append(
        media=[
            region("face"),
            region("car", "DETECTION", asset_id=None),
            region("words", "SCREEN_TEXT", text="Secret budgets"),
        ],
        temporal_edges=[
            edge("face", "PART_OF", "a-f0"),
            edge("car", "PART_OF", "a-f1"),
            edge("words", "PART_OF", "a-f0"),
            edge("words", "PART_OF", "a-f1"),
        ],
        entities=[entity("eve")],
        semantic_edges=[edge("face", "DEPICTS", "eve"), edge("a-f0", "APPEARS_IN", "eve")],
    )


@pytest.fixture
def boxed(graph):
    add_regions(graph)
    return graph


def test_regions_are_queried_by_their_labels(boxed):
    shown = "MATCH (p:Person)<-[:DEPICTS]-(r:Face)-[:PART_OF]->(f:Frame) "
    shown += "RETURN p.id, f.id, r.box, r.box.x, r.confidence, labels(r)"
    assert rows(boxed, shown) == [("eve", "a-f0", BOX, 0.25, 0.75, ["Face", "Region"])]
    read = "MATCH (t:ScreenText)-[:IN_ASSET]->(a) WHERE text_match(t, 'budget') > 0 RETURN a.id"
    assert rows(boxed, read) == [("a",)]
    assert rows(boxed, "MATCH (r)-[:PART_OF]->(:Frame) RETURN count(r)") == [(4,)]
    described = {each["label"]: each for each in boxed.schema()["nodes"]}["Region"]
    counts = {each["label"]: each["count"] for each in described["sublabels"]}
    assert counts == {"Face": 1, "Detection": 1, "ScreenText": 1}
    assert {"box", "confidence", "text"} <= described["properties"].keys()


def test_queries_of_media_keep_their_rows(graph):
    queries = [
        "MATCH (n:Media) RETURN n.id, labels(n)",
        "MATCH (f:Media)-[:PART_OF]->(c) RETURN f.id, c.id",
        "MATCH (f)-[:PART_OF]->(c:Clip) RETURN f.id, c.id",
        "MATCH (f:Frame) UNWIND temporal_window(f, seconds=5) AS m RETURN f.id, m.id",
    ]
    before = [sorted(rows(graph, query)) for query in queries]
    add_regions(graph)
    assert all(before) and [sorted(rows(graph, query)) for query in queries] == before


def test_a_graph_with_no_region_answers_and_leaves_the_names_free(graph):
    assert rows(graph, "MATCH (r:Face)-[:DEPICTS]->() RETURN r.box.x, r.confidence") == []
    graph.add_columns("MediaNodes", pa.field("box", pa.string()))
    with pytest.raises(InvalidInputError, match="one of your own has that name"):
        graph.append([region("face", box="mine")])
    graph.drop_columns("MediaNodes", "box")
    graph.append([region("face")])
    assert rows(graph, "MATCH (r:Face) RETURN r.box") == [(BOX,)]


@pytest.mark.parametrize(
    "values",
    [
        {"box": None},
        {"box": BOX | {"x": 120.0}},
        {"box": BOX | {"width": 0.8}},
        {"box": BOX | {"height": -0.1}},
        {"box": BOX | {"y": None}},
        {"box": BOX | {"y": float("nan")}},
        {"confidence": 75.0},
    ],
)
def test_a_wrong_box_or_confidence_is_refused(boxed, values):
    with pytest.raises(InvalidInputError, match=r"row 1 \(id 'bad'\).*from 0 to 1"):
        boxed.append([region("good"), region("bad", **values)])
    with pytest.raises(InvalidInputError, match=r"'face'.*from 0 to 1"):
        boxed.update("MediaNodes", [{"id": "face", **values}])


def test_only_a_region_depicts(boxed):
    with pytest.raises(InvalidInputError, match="label Region"):
        boxed.append(semantic_edges=[edge("a-f0", "DEPICTS", "eve")])


def test_a_region_goes_with_its_last_frame(boxed):
    boxed.delete(["a-f0"])
    assert rows(boxed, REGIONS) == [("car",), ("words",)]
    assert rows(boxed, "MATCH ()-[r:DEPICTS]->() RETURN r") == []
    boxed.delete(["a-f1"])
    assert rows(boxed, REGIONS) == []


def test_removing_the_asset_erases_its_regions(boxed, tmp_path):
    boxed.backup(tmp_path / "copy")
    boxed.remove("a")
    boxed.compact(keep=timedelta(0))
    assert rows(boxed, REGIONS) == [] and not files_holding(boxed, b"Secret")
    copy = MediaGraph.open(tmp_path / "copy")
    assert len(rows(copy, REGIONS)) == 3 and copy.check().ok and boxed.check().ok


def test_untag_reaches_a_frames_regions(boxed):
    boxed.untag("Eve", node_ids=["a-f0"])
    assert rows(boxed, "MATCH (n)-->(:Person {id: 'eve'}) RETURN n.id") == []
    assert len(rows(boxed, REGIONS)) == 3


def test_regions_are_found_through_index_files(graph):
    ids = [f"r{n}" for n in range(600)]
    graph.append(
        [region(id_, "DETECTION") for id_ in ids],
        [edge(id_, "PART_OF", f"a-f{n % 2}") for n, id_ in enumerate(ids)],
        [edge(id_, "DEPICTS", "eve") for id_ in ids],
        [entity("eve")],
    )
    graph.delete(["a-f0"])
    counted = "MATCH (f:Frame)<-[:PART_OF]-(d)-[:DEPICTS]->(:Person) RETURN f.id, count(d)"
    assert rows(MediaGraph.open(graph.uri), counted) == [("a-f1", 300)]
