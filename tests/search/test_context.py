"""A real lance-context store, joined to media."""

import subprocess
import sys

import pytest
from lance_mmkg.agent import Answer
from lance_mmkg.context import open_context, save_turn, with_context
from lance_mmkg.errors import StoreError
from support.searching import ScriptedChat


@pytest.fixture
def context(tmp_path):
    return open_context(str(tmp_path / "memory.lance"))


def test_a_saved_turn_joins_to_the_media_that_it_cites(footage, context, mmkg, monkeypatch):
    model = ScriptedChat("budget", "It was cut [1].")
    monkeypatch.setattr("lance_mmkg.agent.asking.chat_model", lambda: model)
    question = "What did they say about the budget?"
    result = mmkg("ask", footage.uri, question, "--session", "s1", "--context", context.uri())
    assert "bikes.mp4#t=5.5,7.0" in result.out

    memory = with_context(footage, open_context(context.uri()))
    turns = memory.execute(
        "MATCH (r:Record {session_id: 's1'}) RETURN r.role, r.text ORDER BY r.role"
    )
    assert turns.to_pydict() == {
        "r.role": ["assistant", "user"],
        "r.text": ["It was cut [1].", question],
    }
    cited = memory.execute(
        """MATCH (:Record)-[e:REFERS_TO {relation: 'cites'}]->(m:AudioSegment)
        RETURN m.id AS id, e.weight > 0.5 AS likely"""
    )
    assert cited.to_pylist() == [{"id": "said-1", "likely": True}]


def test_only_returned_payloads_are_fetched(footage, context, monkeypatch):
    for number in range(4):
        about = [{"target_id": f"said-{number}", "relation": "about"}]
        sketch = bytes([number]) * 1000
        context.add("tool", sketch, content_type="image/png", relationships=about)
    fetched, get_blob = [], context.get_blob
    monkeypatch.setattr(context, "get_blob", lambda id_: fetched.append(id_) or get_blob(id_))

    rows = with_context(footage, context).execute(
        """MATCH (r:Record)-[:REFERS_TO]->(m:AudioSegment)
        RETURN r.id, r.blob_data ORDER BY m.start_time DESC LIMIT 1"""
    )
    assert rows["r.blob_data"].to_pylist() == [b"\2" * 1000]
    assert fetched == rows["r.id"].to_pylist()


def test_records_refer_to_records_and_forgotten_ones_are_gone(footage, context):
    count = "MATCH (r:Record) RETURN count(r) AS n"
    assert with_context(footage, context).execute(count)["n"].to_pylist() == [0]
    context.add("user", "first", metadata={"topic": "bikes"})
    context.add("user", "secret", external_id="secret")
    context.forget(external_id="secret")
    (first,) = context.list()
    targets = [{"target_id": target, "relation": "follows"} for target in (first["id"], "gone")]
    context.add("user", "second", relationships=targets)

    memory = with_context(footage, context)
    assert memory.execute(count)["n"].to_pylist() == [2]
    linked = memory.execute("MATCH (a:Record)-->(b:Record) RETURN a.text, b.text, b.metadata")
    assert linked.to_pylist() == [
        {"a.text": "second", "b.text": "first", "b.metadata": '{"topic": "bikes"}'}
    ]


def test_a_store_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(StoreError, match="cannot open the context"):
        open_context(str(tmp_path / "file" / "memory.lance"))


def test_a_write_that_the_store_refuses_is_named(context, monkeypatch):
    def refuse(records):
        raise RuntimeError("Writer fenced")

    monkeypatch.setattr(context, "add_many", refuse)
    with pytest.raises(StoreError, match=r"cannot write to the context at .*: Writer fenced"):
        save_turn(context, "Why?", Answer("Because.", [], "s1"))


def test_programs_that_write_in_turn_leave_every_record(tmp_path):
    uri = str(tmp_path / "memory.lance")
    program = """
import sys
from lance_context import Context
context = Context.create(sys.argv[1])
context.add("user", sys.argv[2] + "?")
context.add("assistant", sys.argv[2] + "!")
"""
    for turn in "abcd":
        subprocess.run([sys.executable, "-c", program, uri, turn], check=True)
    texts = sorted(record["text"] for record in open_context(uri).list())
    assert texts == [turn + mark for turn in "abcd" for mark in "!?"]


def test_the_release_that_damages_stores_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lance_mmkg.context.version", lambda _: "0.6.7")
    with pytest.raises(StoreError, match=r"0\.6\.7 can leave a store unreadable"):
        open_context(str(tmp_path / "memory.lance"))
    assert not any(tmp_path.iterdir())
