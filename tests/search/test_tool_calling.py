"""The agent with a model that calls tools. A server on loopback scripts the model's turns."""

import json

import av
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.agent.conversations import Conversation
from lance_mmkg.agent.tool_loop import MAX_CALLS
from lance_mmkg.agent.tools import TOOL_NAMES
from lance_mmkg.models.chat_server import ServerChat
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter
from support.chat_server import calls, refuses, says, scripted_server
from support.searching import node
from support.server import running

BUDGET = "When did the speaker mention the budget?"
FIND_BUDGET = calls("search", {"query": BUDGET})
REQUEST = TypeAdapter(CompletionCreateParamsNonStreaming)


def ask(graph, question, *turns, context_tokens=4096, **options):
    """The steps, the answer and the requests, which must be what OpenAI's own client would send."""
    with scripted_server(*turns) as server:
        model = ServerChat("openai", "m", server.url, "", context_tokens, 60)
        *steps, answer = graph.ask_stream(question, model=model, **options)
    bodies = [request["body"] for request in server.requests]
    for body in bodies:
        checked = REQUEST.validate_python(body)
        for message in checked["messages"]:
            list(message.get("tool_calls", ()))
        list(checked.get("tools", ()))
        made = [call["id"] for m in body["messages"] for call in m.get("tool_calls", ())]
        assert made == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
    return steps, answer, bodies


def result(body):
    return json.loads(body["messages"][-1]["content"])


def cut_what_was_found(body):
    return calls("supercut", {"moments": result(body)["results"]})


def test_a_supercut_is_made_when_asked_for(footage, tmp_path):
    (tmp_path / "supercut.mp4").write_text("mine")
    turns = FIND_BUDGET, cut_what_was_found, says("Done [1] [7].")
    steps, answer, bodies = ask(footage, "Make a supercut.", *turns, out=tmp_path)
    assert [tool["function"]["name"] for tool in bodies[0]["tools"]] == list(TOOL_NAMES)
    assert [step.name for step in steps] == ["search", "supercut"]
    assert (answer.answer, [source.chunk_id for source in answer.sources]) == (
        "Done [1].",
        ["said-1"],
    )
    (film,) = answer.films
    assert film.path == tmp_path / "supercut-2.mp4"
    with av.open(film.path) as container:
        assert container.duration / av.time_base == pytest.approx(1.77, abs=0.1)


def test_the_server_offers_the_film_and_writes_none(footage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with scripted_server(FIND_BUDGET, cut_what_was_found, says("Done.")) as model:
        monkeypatch.setenv("LLM_PROVIDER", model.url)
        monkeypatch.setenv("LLM_MODEL", "m")
        with running(footage) as client:
            (film,) = client.post("/chat", json={"query": "Make a supercut."}).json()["supercuts"]
            assert client.post("/supercut", json=film).headers["content-type"] == "video/mp4"
    assert not list(tmp_path.glob("*.mp4"))


def test_the_model_reads_the_schema_and_mends_its_cypher(footage):
    count = "MATCH (s:%s) WHERE s.text CONTAINS 'budget' RETURN count(*) AS n, collect(s.id) AS ids"
    steps, answer, bodies = ask(
        footage,
        "How often is the budget mentioned?",
        calls("schema"),
        calls("cypher", {"query": count % "AudioSegmnt"}),
        calls("cypher", {"query": count % "AudioSegment"}),
        lambda body: says("{n} {cite}".format(**result(body)["rows"][0])),
    )
    assert "(:AudioSegment)-[:SPOKEN_BY]->(:Person)" in result(bodies[1])["edges"]
    assert "AudioSegment" in bodies[2]["messages"][-1]["content"] and "failed" in steps[1].detail
    assert (answer.answer, [source.chunk_id for source in answer.sources]) == ("1 [1]", ["said-1"])


def test_pictures_and_transcripts_reach_the_model_as_sources(footage):
    _, answer, bodies = ask(
        footage,
        "Describe it.",
        calls("transcript", {"video_id": "bikes.mp4", "start": 5}),
        calls("frames", {"video_id": "bikes.mp4", "start": 3, "end": 5}),
        says("A taxi [3]."),
        context_tokens=32_000,
    )
    assert [(line["start"], line["cite"]) for line in result(bodies[1])["lines"]] == [
        (5.5, "[1]"),
        (7.6, "[2]"),
    ]
    *_, tool, bridge, shown = bodies[2]["messages"]
    assert [turn["role"] for turn in (tool, bridge, shown)] == ["tool", "assistant", "user"]
    assert [part["type"] for part in shown["content"]] == ["image_url"] * 3 + ["text"]
    assert shown["content"][-1]["text"].startswith(f"Picture 1 is [3] {answer.sources[2].place}")
    assert len(answer.sources) == 5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (calls("delete"), "no tool 'delete'"),
        (calls("search", '{"query": '), "Invalid JSON"),
        (calls("search", "[]"), "object"),
        (calls("search", {"text": "a"}), "query: Missing"),
        (calls("search", {"query": "a", "top_k": "many"}), "top_k"),
        (calls("cypher", {"query": "CREATE (n)"}), "read"),
        (calls("supercut", {"node_ids": ["said-1"], "file_name": "../up.mp4"}), "plain name"),
        (calls("supercut", {"node_ids": ["said-1"]}, call_id=None), "no payload"),
    ],
)
def test_a_bad_call_is_explained_to_the_model(footage, tmp_path, call, cause):
    _, answer, bodies = ask(footage, BUDGET, call, says("I cannot tell."), out=tmp_path / "films")
    *_, turn, reply = bodies[1]["messages"]
    assert reply["content"].startswith("Error: ") and cause in reply["content"]
    assert isinstance(json.loads(turn["tool_calls"][0]["function"]["arguments"]), dict)
    assert (answer.answer, answer.sources, answer.films) == ("I cannot tell.", [], [])
    assert not list(tmp_path.glob("films/*"))


def test_signed_reasoning_goes_back_with_its_call(footage):
    signed = calls("schema", reasoning_details=[{"type": "reasoning.encrypted", "data": "x"}])
    (sent,) = signed.body["choices"][0]["message"]["tool_calls"]
    sent["extra_content"] = {"google": {"thought_signature": "y"}}
    turn = ask(footage, BUDGET, signed, says("No."))[2][1]["messages"][-2]
    assert (turn["tool_calls"], turn["reasoning_details"][0]["data"]) == ([sent], "x")


def test_a_model_that_never_stops_is_stopped_within_its_context(footage):
    def endless(body):
        everything = {"query": "MATCH (n:Media) RETURN n.text, n.metadata, n.start_time"}
        return calls("cypher", everything) if "tools" in body else says("At 0:05 [1].")

    steps, answer, bodies = ask(footage, BUDGET, endless)
    assert [step.name for step in steps[: MAX_CALLS + 1]] == ["cypher"] * MAX_CALLS + ["classify"]
    assert "last call" in bodies[MAX_CALLS]["messages"][-1]["content"]
    assert max(len(json.dumps(body)) for body in bodies if "tools" in body) < 4096 * 4
    assert [source.chunk_id for source in answer.sources] == ["said-1"]


@pytest.mark.parametrize(
    ("refusal", "tries"),
    [
        (refuses("registry.ollama.ai/library/llava:latest does not support tools"), 1),
        (refuses("No endpoints found that support tool use.", 404), 1),
        (refuses("tools param requires --jinja flag", 500), 1),
        (refuses('"auto" tool choice requires --enable-auto-tool-choice'), 1),
        (refuses("tools: Extra inputs are not permitted", 422), 1),
        (refuses("Bad request"), 2),
        (says("I guess at noon."), 2),
    ],
)
def test_a_model_that_calls_no_tools_gets_the_fixed_workflow(footage, refusal, tries):
    with scripted_server(lambda body: refusal if "tools" in body else says("Cut [1].")) as server:
        model = ServerChat("openai", "m", server.url, "", 4096, 60)
        for _ in range(2):
            answer = footage.ask(BUDGET, model=model)
            assert (answer.answer, answer.sources[0].chunk_id) == ("Cut [1].", "said-1")
    assert sum("tools" in request["body"] for request in server.requests) == tries


def test_the_video_filter_holds_for_every_tool(footage, tmp_path):
    texts = "MATCH (s:AudioSegment) %s RETURN s.text"
    _, answer, bodies = ask(
        footage,
        BUDGET,
        FIND_BUDGET,
        calls("transcript", {"video_id": "bikes.mp4"}),
        calls("cypher", {"query": texts % ""}),
        calls("cypher", {"query": texts % "WHERE s.asset_id IN $video_ids"}),
        says("Never."),
        video_ids=["carphone_pristine.mp4"],
    )
    assert "cut by a third" not in json.dumps(bodies)
    assert "young man" in result(bodies[-1])["rows"][0]["s.text"]
    assert {source.video_name for source in answer.sources} == {"carphone_pristine.mp4"}


def test_what_cypher_quoted_is_forgotten_with_its_file(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    said = node("s", "AUDIO_SEGMENT", 0, 1, "a", text="Zanzibar")
    graph.append([said], assets=[{"id": "a", "name": "board.mp4"}])
    shout = calls("cypher", {"query": "MATCH (s:AudioSegment) RETURN toUpper(s.text)"})
    ask(graph, "What was said?", shout, says("ZANZIBAR"), session_id="s")
    assert len(Conversation(graph, "s").recent_turns()) == 1
    graph.remove("a")
    assert Conversation(graph, "s").recent_turns() == []
