"""Conversations do not outlive what they quote."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import StoreError
from lance_mmkg.store import GraphStore
from support.searching import ScriptedChat, node

SECRET, MERGER, LUNCH = "Zanzibar", "What about the merger?", "What about lunch?"


def library(folder):
    graph = MediaGraph.create(folder, embedding_dim=2)
    graph.append(
        [
            node("m", "AUDIO_SEGMENT", 0, 1, "a", text=f"The merger with {SECRET} is on."),
            node("l", "AUDIO_SEGMENT", 0, 1, "b", text="Lunch is at noon."),
        ],
        assets=[{"id": "a", "name": "boardroom.mp4"}, {"id": "b", "name": "canteen.mp4"}],
    )
    return graph


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.delenv("MMKG_CONVERSATIONS")
    return library(tmp_path / "library")


def ask(graph, question, session, reply):
    return graph.ask(question, session, model=ScriptedChat("", reply))


def remembered(graph, session):
    """The answers that the model is shown when the session goes on."""
    model = ScriptedChat("Nothing.")
    graph.ask("What did you say?", session, model=model)
    return [message.text for message in model.prompts[0] if message.role == "assistant"]


def on_disk(graph):
    return b"".join(file.read_bytes() for file in Path(graph.uri).glob("conversations*"))


def test_removing_an_asset_erases_the_turns_that_could_know_of_it(graph):
    ask(graph, LUNCH, "both", "At noon [1].")
    ask(graph, MERGER, "both", f"With {SECRET}.")
    graph.ask("Repeat your answer.", "both", model=ScriptedChat(f"{SECRET}, I said."))
    ask(graph, LUNCH, "other", "At noon [1].")
    graph.ask("Any elephants in Boardroom.mp4?", "named", ["b"], model=ScriptedChat("", ""))
    assert SECRET.encode() in on_disk(graph)

    graph.remove("boardroom.mp4")
    for word in (SECRET, "boardroom", "merger"):
        assert word.lower().encode() not in on_disk(graph).lower()
    assert remembered(graph, "both") == remembered(graph, "other") == ["At noon."]


def test_cleared_text_is_not_repeated_and_compact_erases_it(graph):
    for session in ("goes on", "left"):
        ask(graph, MERGER, session, f"With {SECRET} [1].")
    with graph.transaction() as writes:
        writes.set_text({"m": None})
    assert remembered(graph, "goes on") == []
    graph.compact(timedelta(0))
    assert SECRET.encode() not in on_disk(graph)


def test_compact_and_new_rows_keep_a_conversation(graph):
    ask(graph, MERGER, "s", "It is on [1].")
    graph.append([node("later", "AUDIO_SEGMENT", 0, 1, "a", text="More.")])
    graph.compact(timedelta(0))
    assert remembered(graph, "s") == ["It is on."]


@pytest.mark.parametrize("question", [MERGER, "Repeat your answer."])
def test_an_answer_that_is_under_way_during_a_removal_is_not_kept(graph, question):
    class Overtaken(ScriptedChat):
        def _generate(self, messages, max_tokens):
            if MediaGraph.open(graph.uri).assets().num_rows == 2:
                MediaGraph.open(graph.uri).remove("a")
            return f"With {SECRET}."

    if question != MERGER:
        ask(graph, MERGER, "s", f"With {SECRET}.")
    assert SECRET in graph.ask(question, "s", model=Overtaken()).answer
    assert SECRET.encode() not in on_disk(graph)


def add_turns_of_the_first_release(graph):
    with closing(sqlite3.connect(Path(graph.uri, "conversations.sqlite"))) as old, old:
        old.execute("CREATE TABLE turns (session_id TEXT, question TEXT, query TEXT, answer TEXT)")
        old.execute("CREATE INDEX turns_by_session ON turns (session_id)")
        turns = [(f"s{n % 7}", MERGER, "merger", f"With {SECRET}.") for n in range(500)]
        old.executemany("INSERT INTO turns VALUES (?, ?, ?, ?)", turns)


@pytest.mark.parametrize("compacts", [False, True])
def test_what_the_first_release_removed_is_not_repeated(graph, compacts):
    add_turns_of_the_first_release(graph)
    GraphStore.remove(graph, "a")  # It left conversations alone.
    if compacts:
        GraphStore.compact(graph, timedelta(0))
    assert remembered(graph, "s0") == []
    ask(graph, LUNCH, "s1", "At noon [1].")
    assert remembered(graph, "s1") == ["At noon."]


@pytest.mark.parametrize("command", [("rm", "boardroom.mp4"), ("compact", "--keep", "0")])
def test_turns_of_the_first_release_last_until_something_may_be_gone(graph, mmkg, command):
    add_turns_of_the_first_release(graph)
    graph.compact()
    assert remembered(graph, "s0") == [f"With {SECRET}."] * 8
    graph.ask("Repeat your answer.", "s1", model=ScriptedChat(f"{SECRET}, I said."))

    assert mmkg(command[0], graph.uri, *command[1:]).code == 0
    assert SECRET.encode() not in on_disk(graph)


def test_graphs_that_share_a_file_forget_only_their_own_turns(tmp_path):
    first, second = library(tmp_path / "first"), library(tmp_path / "second")
    ask(first, MERGER, "s", f"With {SECRET} [1].")
    ask(second, MERGER, "s", "It is on [1].")
    first.remove("a")
    assert SECRET.encode() not in (tmp_path / "conversations.sqlite").read_bytes()
    assert remembered(second, "s") == ["It is on."]


def test_a_backup_has_the_conversations_about_what_it_holds(graph, tmp_path):
    earlier = graph.snapshot()
    ask(graph, LUNCH, "lunch", "At noon [1].")
    graph.append([node("w", "AUDIO_SEGMENT", 0, 1, "c", text="The wombat escaped.")])
    ask(graph, "What about the wombat?", "later", "The wombat escaped [1].")
    earlier.backup(tmp_path / "a copy?")
    copy = MediaGraph.open(tmp_path / "a copy?")
    assert b"wombat" in on_disk(graph) and b"wombat" not in on_disk(copy)
    assert remembered(copy, "lunch") == ["At noon."]


def test_damaged_conversations_say_what_was_done_and_what_to_do(graph):
    Path(graph.uri, "conversations.sqlite").write_bytes(b"x" * 4096)
    with pytest.raises(StoreError, match=r"graph is up to date.* delete .*conversations\.sqlite"):
        graph.remove("a")
    assert graph.assets()["id"].to_pylist() == ["b"]
