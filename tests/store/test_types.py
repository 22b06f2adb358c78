"""Declared types, and the built-in ones that follow from other rows."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph, QueryError
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.location import Location
from support.company import EDGE_TYPES, edge, entity, rows
from support.files import data_files
from support.rows import asset

WORKS = "MATCH (p:Person)-[r:WORKS_FOR]->(c:Company) RETURN p.name, r.since, labels(c), type(r)"


def test_declared_types_live_in_the_record(company, tmp_path):
    company.backup(tmp_path / "copy")
    for graph in (company, MediaGraph.open(company.uri), MediaGraph.open(tmp_path / "copy")):
        assert rows(graph, WORKS) == [("Ada", 2020, ["Company", "Entity"], "WORKS_FOR")]
        assert rows(graph, "MATCH (a)-[:ABOUT]->(t) RETURN a.name, t.name") == [("a.mp4", "Budget")]
    info = company.info()
    assert info["types"]["Entities"]["COMPANY"] == info["types"]["SemanticEdges"]["ABOUT"] == 1
    assert info["declared_types"]["edges"]["ABOUT"] == ["Asset", "Topic"]
    assert company.check().ok
    with pytest.raises(QueryError, match="unknown label"):
        MediaGraph.open(company.uri, version=3).query("MATCH (c:Company) RETURN c")


def test_names_are_taken_in_any_case_and_declaring_again_changes_nothing(company):
    version = company.add_types(np.array(["tv_show", "topic"]), {"stars_in": ("PERSON", "TV_SHOW")})
    assert company.add_types(["Person", "TV_SHOW"], {"STARS_IN": ["person", "TvShow"]}) == version
    assert company.add_types(edges=EDGE_TYPES | {"CONTAINS": ("Media", "Entity")}) == version
    company.append(
        entities=[entity("news", "tv_show")], semantic_edges=[edge("bob", "stars_in", "news")]
    )
    assert rows(company, "MATCH (p)-[:STARS_IN]->(:TvShow) RETURN p.id") == [("bob",)]


def test_an_edge_types_ends_may_widen(company):
    company.add_types(edges={"WORKS_FOR": ("Person", "Entity")})
    company.append(semantic_edges=[edge("bob", "WORKS_FOR", "ada")])
    assert rows(company, "MATCH ()-[:WORKS_FOR]->(b) RETURN b.id") == [("acme",), ("ada",)]


@pytest.mark.parametrize(
    ("entities", "edges", "message"),
    [
        ("TOPIC", None, "a list of names"),
        (["two words"], None, "cannot name a type"),
        ([7], None, "cannot name a type"),
        (["FRAME"], None, "the label Frame, which is taken"),
        (["TO_PIC"], None, "the label Topic, which is taken"),
        ([f"T{n}" for n in range(122)], None, "at most 127"),
        (None, ["LIKES"], "give the edge types as"),
        (None, {"LIKES": "Person"}, "must be two labels"),
        (None, {"LIKES": ("Person", "Pet")}, "no label 'Pet'"),
        (None, {"WORKS_FOR": ("Company", "Person")}, "already goes from Person to Company"),
        (None, {"SPOKEN_BY": ("Media", "Entity")}, "already goes from AudioSegment to Person"),
        (None, {"IN_ASSET": ("Media", "Asset")}, "nobody writes it"),
    ],
)
def test_a_bad_declaration_is_refused(company, entities, edges, message):
    with pytest.raises(InvalidInputError, match=message):
        company.add_types(entities, edges)


def test_rows_that_break_the_declared_types_are_refused(company):
    version = company.version
    for given, message in [
        ({"entities": [entity("rex", "PET")]}, r"'PET' is not one of .*add_types"),
        ({"semantic_edges": [edge("ada", "LIKES", "bob")]}, "'LIKES' is not one of"),
        ({"semantic_edges": [edge("a-f0", "IN_ASSET", "a")]}, "'IN_ASSET' is not one of"),
        ({"temporal_edges": [edge("ada", "KNOWS", "bob")]}, "go in semantic_edges"),
        (
            {"semantic_edges": [edge("ada", "KNOWS", "bob"), edge("ada", "WORKS_FOR", "bob")]},
            "row 1: target_id 'bob' is not the id of a node with the label Company",
        ),
        ({"semantic_edges": [edge("a-f0", "ABOUT", "budget")]}, "'a-f0' is not an id in Assets"),
        ({"semantic_edges": [edge("a-f0", "SPOKEN_BY", "ada")]}, "the label AudioSegment"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            company.append(**given)
    # The stored bob is a person, whatever this row says.
    with pytest.raises(InvalidInputError, match="Company"), company.transaction() as writes:
        writes.link([entity("bob", "COMPANY")], [edge("ada", "WORKS_FOR", "bob")])
    assert MediaGraph.open(company.uri).version == version


def test_as_many_types_as_are_allowed_survive_merging(graph):
    kinds = [f"T{n}" for n in range(123)]
    for some in (kinds[:60], kinds[60:]):
        graph.add_types(some)
        graph.append(entities=[entity(kind, kind) for kind in some[::-1]])
    graph.update("Entities", [{"id": "T0", "type": "T122"}])
    graph.compact(timedelta(0))
    assert rows(graph, "MATCH (n:T122) RETURN n.id") == [("T0",), ("T122",)]
    assert graph.check().ok


def test_rivals_declare_side_by_side_and_a_restore_takes_types_back(company):
    writes = company.transaction()
    writes.add_types(["PET"])
    writes.append(entities=[entity("rex", "PET")])
    MediaGraph.open(company.uri).add_types(["CAR"])
    writes.commit()
    assert company.info()["declared_types"]["entities"] == ["COMPANY", "TOPIC", "CAR", "PET"]
    writes = company.transaction()
    writes.append(entities=[entity("tom", "PET")])
    company.restore(3)
    with pytest.raises(InvalidInputError, match="'PET' is no longer declared"):
        writes.commit()
    assert company.check().ok


def test_repair_drops_just_the_edges_whose_ends_are_lost(company):
    data_files(company, "Assets")[0].write_bytes(b"noise" * 100)
    report = company.check(repair=True)
    assert report.ok
    assert [loss.ids for loss in report.lost if loss.table == "SemanticEdges"] == [
        ["a -ABOUT-> budget"]
    ]
    assert len(rows(company, WORKS)) == 1


def test_every_kind_of_hop_is_served_by_index_files_also_after_an_unlink(empty, monkeypatch):
    empty.add_types(["COMPANY", "TOPIC"], EDGE_TYPES)
    names = [f"p{n}" for n in range(300)]
    empty.append(**asset("a", frames=300))
    empty.append(
        entities=[*map(entity, names), entity("acme", "COMPANY"), entity("budget", "TOPIC")],
        assets=[{"id": name, "name": name} for name in names],
        semantic_edges=[edge(name, "WORKS_FOR", "acme") for name in names]
        + [edge(name, "ABOUT", "budget") for name in names[:2]],
    )
    empty.unlink([edge("p7", "WORKS_FOR", "acme")])
    graph = MediaGraph.open(empty.uri)
    monkeypatch.setattr(Location, "open", None)
    assert rows(graph, "MATCH (:Company {id: 'acme'})<-[:WORKS_FOR]-() RETURN count(*)") == [(299,)]
    assert rows(graph, "MATCH (:Person {id: 'p7'})-->(c) RETURN c.id") == []
    assert rows(graph, "MATCH (:Topic {id: 'budget'})<--(a) RETURN a.id") == [("p0",), ("p1",)]
    assert rows(graph, "MATCH (:Frame {id: 'a-f7'})-[:IN_ASSET]->(a) RETURN a.id") == [("a",)]
    assert rows(graph, "MATCH (:Asset {id: 'a'})<-[:IN_ASSET]-(n) RETURN count(n)") == [(301,)]


def test_in_asset_is_followed_only_by_name_and_has_no_properties(graph):
    found = graph.query("MATCH (:Frame {id: 'a-f0'})-[r:IN_ASSET]->() RETURN r, endNode(r).name")
    assert found.to_pylist() == [{"r": {"_type": "IN_ASSET"}, "endNode(r).name": "a.mp4"}]
    from_frame = "MATCH (:Frame {{id: 'a-f2'}})-[r{}]->(b) RETURN type(r), b.id"
    assert rows(graph, from_frame.format("")) == [("PART_OF", "a-clip")]
    both = [("IN_ASSET", "a"), ("PART_OF", "a-clip")]
    assert rows(graph, from_frame.format(":PART_OF|IN_ASSET")) == both
    siblings = "MATCH (:Frame {id: 'a-f0'})-[:IN_ASSET]->()<-[:IN_ASSET]-(n) RETURN count(n)"
    assert rows(graph, siblings) == [(3,)]


def test_in_asset_finds_an_asset_that_is_added_after_its_media(empty):
    given, cypher = asset("a", frames=300), "MATCH (n)-[:IN_ASSET]->(:Asset) RETURN count(n)"
    empty.append(given["media"])
    assert rows(empty, cypher) == [(0,)]
    empty.append(assets=given["assets"])
    assert rows(empty, cypher) == rows(MediaGraph.open(empty.uri), cypher) == [(301,)]


def test_sounds_speakers_and_dates_are_built_in(empty):
    empty.append(
        [{"id": "s", "type": "AUDIO_SEGMENT", "start_time": 0, "end_time": 1, "asset_id": "a"}],
        entities=[entity("ada"), entity("laughter", "SOUND")],
        semantic_edges=[edge("s", "SPOKEN_BY", "ada"), edge("s", "CONTAINS", "laughter")],
        assets=[{"id": "a", "name": "a.wav", "recorded_at": "2024-05-01T12:00:00+02:00"}],
    )
    cypher = """MATCH (p:Person)<-[:SPOKEN_BY]-(s)-[:CONTAINS]->(l:Sound), (s)-[:IN_ASSET]->(a)
                RETURN p.name, l.name, a.recorded_at"""
    assert rows(empty, cypher) == [("Ada", "Laughter", datetime(2024, 5, 1, 10, tzinfo=UTC))]


def test_the_schema_describes_what_queries_can_name(company):
    company.add_columns("Entities", pa.field("tags", pa.list_(pa.string())))
    schema = json.loads(json.dumps(company.schema()))
    media, entities, assets, _ = schema["nodes"]
    assert (
        media["sublabels"][0].items()
        >= {"label": "Frame", "aliases": ["Image"], "count": 6}.items()
    )
    assert entities["sublabels"][-1] == {"label": "Topic", "type": "TOPIC", "count": 1}
    assert entities["properties"]["tags"] == "LIST<STRING>"
    assert assets["properties"]["recorded_at"] == "ZONED DATETIME"
    edges = {each["type"]: each for each in schema["edges"]}
    assert edges["WORKS_FOR"]["pattern"] == "(:Person)-[:WORKS_FOR]->(:Company)"
    assert (edges["WORKS_FOR"]["properties"]["since"], edges["IN_ASSET"]["count"]) == ("INTEGER", 8)
    for nodes in schema["nodes"]:
        assert nodes["about_properties"].keys() <= nodes["properties"].keys()
        named = ", ".join(f"n.{name}" for name in nodes["properties"])
        assert (
            company.query(f"MATCH (n:{nodes['label']}) RETURN {named}").num_rows == nodes["count"]
        )
    for each in edges.values():
        assert rows(company, f"MATCH {each['pattern']} RETURN count(*)") == [(each["count"],)]
