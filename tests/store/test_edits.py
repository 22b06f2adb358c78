"""update, unlink, delete, merge and drop_columns."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import InvalidInputError, NotFoundError
from support import writers
from support.company import edge, edges_of, entity, rows
from support.files import contents, data_files, files_holding
from support.indexed import assert_true, pinned_files
from support.rows import DIM, asset, column, payload

NOW = timedelta(0)
BLOB = {"lance-encoding:blob": "true"}


def say(graph, node, text, *names):
    with graph.transaction(text_model="made-up") as writes:
        writes.set_text({node: text})
        vector = {"node_id": [node], "asset_id": ["a"], "text": [text], "vector": np.ones((1, 384))}
        writes.append(text_vectors=vector)
        writes.link([*map(entity, names)], [edge(node, "MENTIONED", name) for name in names])


def test_an_update_sets_only_what_each_row_gives(company):
    company.add_columns("Entities", pa.field("born", pa.int32()))
    company.update("Entities", pd.DataFrame({"id": ["ada", "bob"], "born": [1815, 1990]}))
    changes = [{"id": "ada", "name": "Ada L."}, {"id": "bob", "born": None}]
    version = company.update("Entities", changes)
    found = rows(company, "MATCH (p:Person) WHERE p.id IN ['ada', 'bob'] RETURN p.name, p.born")
    assert found == [("Ada L.", 1815), ("Bob", None)]
    assert company.update("Entities", changes) == company.update("Entities", []) == version


def test_an_updated_edge_keeps_its_number(company):
    cypher = "MATCH ()-[r:WORKS_FOR]->() RETURN id(r), r.since"
    [(number, _)] = rows(company, cypher)
    company.update("SemanticEdges", [edge("ada", "works_for", "acme", since=1999)])
    assert rows(company, cypher) == [(number, 1999)]


def test_updated_keys_are_found_by_their_new_values(graph):
    assert (graph.resolve_asset("a.mp4"), graph.find_asset("hash-a")) == ("a", "a")
    graph.remove("b")
    graph.append(**asset("c"))
    graph.update("Assets", [{"id": "a", "name": "talk.mp4", "content_hash": "other"}])
    assert (graph.resolve_asset("talk.mp4"), graph.find_asset("other")) == ("a", "a")
    assert graph.find_asset("hash-a") is None
    say(graph, "a-f0", "words")
    graph.update("MediaNodes", [{"id": "a-f0", "asset_id": "c"}])
    assert column(graph, "TextVectors", "asset_id") == ["c"]
    graph.remove("c")
    assert column(graph, "MediaNodes", "id") == ["a-f1", "a-f2", "a-clip"]


def test_an_update_writes_no_payload_and_keeps_the_indexes_true(empty):
    for name in "ab":
        empty.append(**asset(name, frames=1500 if name == "a" else 300, size=10))
    assert_true(empty)
    files, indexes = data_files(empty, "MediaNodes"), set(pinned_files(empty))
    vector = np.arange(DIM, dtype=np.float32)
    empty.update("MediaNodes", [{"id": "b-f1", "embedding": vector, "end_time": 7.5}])
    assert set(files) <= set(data_files(empty, "MediaNodes"))
    replaced = sorted(file.name.split("-")[:2] for file in indexes - set(pinned_files(empty)))
    assert replaced == [["codes", "1501"], ["payloads", "1501"], ["tier", "1501"]]
    for graph in (empty, MediaGraph.open(empty.uri)):
        assert_true(graph, "b")
        assert graph.nearest(vector, 1)["id"].to_pylist() == ["b-f1"]


def test_bad_edits_are_refused_and_store_nothing(company):
    company.append(entities=[entity("a-f0")])
    before, update = contents(company), company.update
    for error, message, call, *arguments in [
        (NotFoundError, "Entities has no id 'x'", update, "Entities", [{"id": "x", "name": "X"}]),
        (NotFoundError, "no table 'People'", update, "People", [{"id": "ada"}]),
        (InvalidInputError, "lack the column 'id'", update, "Entities", [{"name": "X"}]),
        (InvalidInputError, "did you mean 'name'", update, "Entities", [{"id": "ada", "nam": "X"}]),
        (
            InvalidInputError,
            "name cannot be null",
            update,
            "Entities",
            [{"id": "ada", "name": None}],
        ),
        (InvalidInputError, "repeats row 0", update, "Entities", [{"id": "ada", "name": "X"}] * 2),
        (
            InvalidInputError,
            "WORKS_FOR edge",
            update,
            "Entities",
            [{"id": "acme", "type": "TOPIC"}],
        ),
        (InvalidInputError, "payload", update, "MediaNodes", [{"id": "a-f0", "blob_data": b"x"}]),
        (
            InvalidInputError,
            "before start",
            update,
            "MediaNodes",
            [{"id": "a-f0", "start_time": 9}],
        ),
        (
            InvalidInputError,
            "embedding",
            update,
            "MediaNodes",
            [{"id": "a-f0", "embedding": [1.0]}],
        ),
        (
            InvalidInputError,
            "another asset",
            update,
            "Assets",
            [{"id": "a", "content_hash": "hash-b"}],
        ),
        (
            NotFoundError,
            "KNOWS from 'bob' to 'ada-2'",
            company.unlink,
            [edge("bob", "KNOWS", "ada-2")],
        ),
        (InvalidInputError, "lack the column", company.unlink, [{"source_id": "ada"}]),
        (NotFoundError, "no node has the id 'x'", company.delete, ["ada", "x"]),
        (InvalidInputError, "MediaNodes and Entities each have", company.delete, ["a-f0"]),
        (InvalidInputError, "two or more", company.merge, "ada", "ada"),
        (NotFoundError, "no id 'x'", company.merge, "ada", "ada-2", "x"),
        (InvalidInputError, "give them one type", company.merge, "ada", "acme"),
        (InvalidInputError, "of its own", company.drop_columns, "SemanticEdges", ["since"]),
        (InvalidInputError, "built into", company.drop_columns, "MediaNodes", "text"),
        (NotFoundError, "own columns are since", company.drop_columns, "SemanticEdges", "x"),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)
    assert not company.refresh()
    assert contents(company) == before


def test_delete_takes_edges_vectors_and_the_names_that_were_said(company):
    say(company, "a-f1", "Zebulon told Bob a secret", "zebulon", "bob")
    company.append(entities=[entity("guest")], semantic_edges=[edge("a-f1", "MENTIONED", "guest")])
    company.delete(["a-f1", "acme", "b"])
    assert column(company, "MediaNodes", "id") == ["a-f0", "a-f2", "a-clip"]
    assert {*column(company, "Entities", "id")} == {
        "a-p",
        "b-p",
        "ada",
        "ada-2",
        "bob",
        "budget",
        "guest",
    }
    assert column(company, "SemanticEdges", "type") == ["APPEARS_IN", "KNOWS", "ABOUT"]
    company.compact(NOW)
    gone = [b"Zebulon", b"secret", b"Acme", b"b.mp4", payload("a-f1")]
    assert [each for each in gone if files_holding(company, each)] == []
    assert company.check().ok


def test_a_text_update_forgets_the_old_words_also_after_a_merge(graph):
    say(graph, "a-f0", "Zebulon told a secret", "zebulon")
    graph.append(entities=[entity("z", name="Zebulon Pike")])
    graph.merge("z", "zebulon")
    graph.update("MediaNodes", [{"id": "a-f0", "text": "nothing"}])
    graph.compact(NOW)
    assert graph.table("TextVectors").count_rows() == 0
    assert files_holding(graph, b"Zebulon") == files_holding(graph, b"secret") == []


def test_a_merge_keeps_every_edge_and_value_once(company):
    photo = pa.field("photo", pa.large_binary(), metadata=BLOB)
    company.add_columns("Entities", pa.field("born", pa.int32()), photo)
    company.add_columns("SemanticEdges", photo)
    company.update(
        "Entities", [{"id": "ada", "born": 1}, {"id": "ada-2", "born": 2, "photo": b"jpeg"}]
    )
    company.append(
        entities=[entity("ada-3")],
        semantic_edges=[
            edge("a-f1", "APPEARS_IN", "ada", confidence=0.25),
            edge("a-f1", "APPEARS_IN", "ada-3", confidence=0.75),
            edge("ada-2", "WORKS_FOR", "acme"),
            edge("ada-3", "WORKS_FOR", "acme", since=2001, photo=b"badge"),
            edge("ada-3", "KNOWS", "ada-2"),
        ],
    )
    company.merge("ada", "ada-2", "ada-3")
    cypher = """MATCH (a)-[r]->(b) WHERE 'ada' IN [a.id, b.id]
                RETURN type(r), b.id, r.confidence, r.since, r.photo"""
    assert rows(company, cypher) == [
        ("APPEARS_IN", "ada", 0.75, None, None),
        ("KNOWS", "ada", None, None, None),
        ("KNOWS", "bob", None, None, None),
        ("WORKS_FOR", "acme", None, 2001, b"badge"),
        ("WORKS_FOR", "acme", None, 2020, None),
    ]
    cypher = "MATCH (p:Person) WHERE p.id STARTS WITH 'ada' RETURN p.name, p.born, p.photo"
    assert rows(company, cypher) == [("Ada", 1, b"jpeg")]
    assert company.check().ok


def test_a_dropped_column_is_erased_and_its_name_is_free(graph):
    field = pa.field("my note", pa.string())
    graph.add_columns("MediaNodes", field)
    graph.update("MediaNodes", [{"id": "a-f0", "my note": "confidential"}])
    follower, cypher = MediaGraph.open(graph.uri), "MATCH (n:Media) RETURN count(n.`my note`)"
    assert rows(follower, cypher) == [(1,)]
    files = data_files(graph, "MediaNodes")
    version = graph.drop_columns("MediaNodes", "my note")
    assert set(data_files(graph, "MediaNodes")) <= set(files)
    graph.add_columns("MediaNodes", field)
    follower.refresh()
    assert rows(follower, cypher) == [(0,)]
    assert rows(MediaGraph.open(graph.uri, version - 1), cypher) == [(1,)]
    graph.compact(NOW)
    assert files_holding(graph, b"confidential") == []
    assert graph.payloads(["a-f0"]) == [payload("a-f0")]


def test_rows_that_were_staged_with_a_column_since_dropped_are_committed_without_it(graph):
    graph.add_columns("Entities", pa.field("note", pa.string()))
    writes = graph.transaction()
    writes.append(entities=[entity("ada", note="confidential")])
    writes.link([entity("bob", note="confidential")])
    staged = writes.stage()
    graph.drop_columns("Entities", "note")
    graph.add_columns("Entities", pa.field("born", pa.int64()))
    graph.commit(staged)
    assert column(graph, "Entities", "born") == [None] * 4
    graph.compact(NOW)
    assert (files_holding(graph, b"confidential"), graph.check().problems) == ([], [])


def test_a_transaction_makes_its_edits_in_order_and_can_be_sent(company):
    version = company.version
    writes = company.transaction()
    writes.append(semantic_edges=[edge("cy", "KNOWS", "bob", since=1)])
    writes.delete("ada")
    writes.append(entities=[entity("ada", "TOPIC"), entity("cy")])
    for name in ("first", "last"):
        writes.update("Entities", [{"id": "cy", "name": name}])
    writes.merge("cy", "ada-2")
    writes.drop_columns("SemanticEdges", "since")
    with pytest.raises(InvalidInputError, match="no column 'since'"):
        writes.append(semantic_edges=[edge("a", "ABOUT", "ada", since=1)])
    writes.append(semantic_edges=[edge("a", "ABOUT", "ada")])
    assert company.commit(pickle.loads(pickle.dumps(writes.stage()))) == version + 1
    assert edges_of(company, "ada") == [("a", "ABOUT", "ada")]
    assert edges_of(company, "cy") == [("a-f1", "APPEARS_IN", "cy"), ("cy", "KNOWS", "bob")]
    assert (column(company, "Entities", "name")[-1], company.check().problems) == ("last", [])


def test_a_step_that_fails_undoes_those_before_it(company):
    before = contents(company)
    with pytest.raises(NotFoundError), company.transaction() as writes:
        writes.delete("ada")
        writes.update("Entities", [{"id": "ada", "name": "Ada L."}])
    assert not company.refresh()
    company.append(**asset("c"))
    assert contents(company)["Entities"][:-1] == before["Entities"]


def test_an_edit_applies_to_what_a_rival_has_committed_meanwhile(company):
    rival, merging, linking = (
        MediaGraph.open(company.uri),
        company.transaction(),
        company.transaction(),
    )
    merging.merge("ada", "ada-2")
    linking.link(semantic_edges=[edge("a-f2", "APPEARS_IN", "ada-2")])
    rival.append(semantic_edges=[edge("b-f0", "APPEARS_IN", "ada-2")])
    rival.compact(NOW)
    merging.commit()
    assert ("b-f0", "APPEARS_IN", "ada") in edges_of(company, "ada")
    with pytest.raises(InvalidInputError, match="'ada-2' is not an id in Entities"):
        linking.commit()


def test_rivals_that_edit_one_fragment_lose_no_update(graph):
    ids = column(graph, "MediaNodes", "id")
    jobs = [lambda own, i=i: own.update("MediaNodes", [{"id": i, "text": i}]) for i in ids[:6]]
    jobs[2:2] = [lambda own: own.delete(ids[6]), lambda own: own.compact(timedelta(1))]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda job: job(MediaGraph.open(graph.uri)), jobs))
    graph.refresh()
    assert column(graph, "MediaNodes", "text") == [*ids[:6], None]
    assert graph.check().ok


def test_edits_killed_at_any_step_are_all_or_nothing(company, tmp_path):
    company.backup(tmp_path / "whole")
    writers.correct(tmp_path / "whole")
    due = {
        graph.version: contents(graph) for graph in (company, MediaGraph.open(tmp_path / "whole"))
    }
    outcomes = set()
    for step, crashed in enumerate(writers.crashed_copies(company, writers.correct)):
        outcomes.add(crashed.version)
        assert contents(crashed) == due[crashed.version]
        if crashed.version == company.version and step % 4 == 0:
            writers.correct(crashed.uri)
            crashed.refresh()
            assert contents(crashed) == due[company.version + 1]
        assert crashed.check().ok
    assert outcomes == due.keys()


def test_the_vector_index_finds_an_updated_embedding_and_no_deleted_node(empty):
    empty.append(**asset("a", frames=1200, size=1))
    empty.index()
    vector = np.arange(DIM, dtype=np.float32)
    empty.update("MediaNodes", {"id": ["a-f1", "a-f2"], "embedding": np.stack([vector, vector])})
    empty.delete("a-f1")
    assert empty.nearest(vector, 1)["id"].to_pylist() == ["a-f2"]
    assert empty.check().ok


def test_edits_work_in_object_storage(company, s3, tmp_path):
    uri = s3.uri(tmp_path.name)
    company.backup(uri, storage_options=s3.storage_options)
    writers.correct(uri, s3.storage_options)
    writers.correct(company.uri)
    company.refresh()
    remote = MediaGraph.open(uri, storage_options=s3.storage_options)
    assert (contents(remote), remote.check().problems) == (contents(company), [])
    assert edges_of(remote, "ada") == edges_of(company, "ada") != []
