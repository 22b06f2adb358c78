import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.agent import Answer
from lance_mmkg.agent.conversations import Conversation
from lance_mmkg.errors import InvalidInputError, StoreError
from lance_mmkg.models.chat import CutOffError
from langchain_core.tracers import LangChainTracer
from support.searching import ScriptedChat, node

BUDGET = "When did the speaker mention the budget?"
BEFORE = "What happened before the bicycle leaning against a wall?"


def steps_and_answer(graph, question, model, session_id=None):
    *steps, answer = graph.ask_stream(question, session_id, model=model)
    return {step.name: step.detail for step in steps}, answer


def test_what_is_seen_is_joined_with_what_is_said(footage):
    model = ScriptedChat("bicycle leaning against a wall", "It is Zoe's [1].")
    steps, answer = steps_and_answer(footage, "Whose bicycle is leaning against a wall?", model)
    assert list(steps) == ["classify", "rewrite", "retrieve", "reason"]
    assert answer.answer == "It is Zoe's [1]."
    (prompt,) = model.prompts[-1]
    (line,) = (line for line in prompt.text.splitlines() if line.startswith("[1] bikes.mp4"))
    assert "left it there on Tuesday" in line
    assert footage.payloads([answer.sources[0].frame_id])[0] in prompt.images


def test_a_before_question_shows_every_frame_of_the_flashback(footage):
    model = ScriptedChat("", "Cars passed [2].")
    model.context_tokens = 12_000
    steps, answer = steps_and_answer(footage, BEFORE, model)
    match, earlier = answer.sources[:2]
    assert steps["flashback"] == earlier.place
    assert 2 < earlier.timestamp_start < 5 < earlier.timestamp_end <= match.timestamp_end
    frames = footage.payloads([*earlier.node_ids, match.frame_id])
    assert len(frames) >= 6
    assert [image for image in model.prompts[-1][-1].images if image in frames] == frames


def test_a_small_context_gets_a_smaller_prompt(footage):
    model = ScriptedChat("", "Cars passed.")
    model.context_tokens = 2300
    footage.ask(BEFORE, model=model)
    (prompt,) = model.prompts[-1]
    assert len(prompt.images) == 2
    assert "the seconds before" in prompt.text


def test_with_no_evidence_it_says_so_without_asking_the_model(footage):
    answer = footage.ask("Why did the elephant swim?", model=ScriptedChat("a bicycle by a wall"))
    assert (answer.answer, answer.sources) == ("I found nothing in the library about that.", [])


@pytest.mark.parametrize("reply", ["", "{[\n", "[9]", "At dawn [1, 44] and [0].", "At dawn."])
def test_a_malformed_reply_still_gives_an_answer_with_real_sources(footage, reply):
    answer = footage.ask(BUDGET, model=ScriptedChat(reply, reply))
    assert [source.chunk_id for source in answer.sources] == ["said-1"]
    assert "[1]" in answer.answer
    assert not any(invented in answer.answer for invented in ("[9]", "44", "[0]"))


def test_a_general_question_gets_moments_from_all_over(footage):
    model = ScriptedChat("", "A street [1].")
    answer = footage.ask("What is this video about?", video_ids=["bikes.mp4"], model=model)
    assert {source.video_name for source in answer.sources} == {"bikes.mp4"}
    text = model.prompts[-1][-1].text
    seen = [float(time) for time in re.findall(r"Picture .* at 0:(.*)\.$", text, re.MULTILINE)]
    assert len(seen) == len(model.prompts[-1][-1].images) == 4
    assert seen[0] < 3 < seen[2] < 7 < seen[3]
    assert "welcome to the tour" in model.prompts[-1][-1].text


def test_the_video_filter_holds(footage):
    answer = footage.ask(BUDGET, video_ids=["carphone_pristine.mp4"], model=ScriptedChat("", ""))
    assert {source.video_name for source in answer.sources} == {"carphone_pristine.mp4"}


def test_a_conversation_survives_a_restart(footage):
    session = footage.ask(BUDGET, model=ScriptedChat("budget", "At 0:05 [1].")).session_id
    reopened = MediaGraph.open(footage.uri)

    model = ScriptedChat("You asked about the budget [1].")
    steps, answer = steps_and_answer(reopened, "What did I ask?", model, session)
    assert steps == {"classify": "conversation"}
    assert answer == Answer("You asked about the budget.", [], session)
    assert [message.text for message in model.prompts[-1][:2]] == [BUDGET, "At 0:05."]

    model = ScriptedChat("No.", "Vers 0:05.")
    assert reopened.ask("Put that in French.", session, model=model).answer == "Vers 0:05."

    model = ScriptedChat("", "Traffic [2].")
    steps, answer = steps_and_answer(reopened, "And what happened before that?", model, session)
    assert answer.sources[0].chunk_id == "said-1"
    assert answer.sources[1].timestamp_start < 2

    stranger = ScriptedChat("budget", "At 0:05 [1].")
    reopened.ask(BUDGET, "another", model=stranger)
    assert [len(messages) for messages in stranger.prompts] == [1, 1]


def test_an_empty_reply_from_memory_falls_back_to_search(footage):
    footage.ask("Any elephants?", "s", model=ScriptedChat(""))
    model = ScriptedChat("no", "", "budget", "Yes [1].")
    assert footage.ask("Is it about a budget?", "s", model=model).sources[0].chunk_id == "said-1"


def test_a_new_subject_is_searched_for_whatever_the_model_says(footage):
    footage.ask(BUDGET, "s", model=ScriptedChat("budget", "At 0:05 [1]."))
    steps, answer = steps_and_answer(footage, "Is there an elephant?", ScriptedChat(BUDGET), "s")
    assert (steps["classify"], answer.sources) == ("search", [])


def test_questions_at_once_in_one_session_are_all_kept(footage):
    def ask(number):
        footage.ask(f"elephant {number}", "shared", model=ScriptedChat("", "", ""))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))
    assert len(Conversation(footage, "shared").recent_turns()) == 4


def test_the_stream_may_move_between_threads(footage):
    stream = footage.ask_stream(BUDGET, model=ScriptedChat("budget", "Yes [1]."))
    for _ in range(5):
        with ThreadPoolExecutor(1) as pool:
            last = pool.submit(next, stream).result()
    assert last.answer == "Yes [1]."


def test_conversations_live_in_the_graph_unless_told_otherwise(tmp_path, monkeypatch):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    graph.append(media=[node("s", "AUDIO_SEGMENT", 0, 1, "a", text="The budget is tight.")])
    monkeypatch.setenv("MMKG_CONVERSATIONS", str(tmp_path))
    with pytest.raises(StoreError, match="MMKG_CONVERSATIONS"):
        graph.ask(BUDGET, model=ScriptedChat())
    monkeypatch.delenv("MMKG_CONVERSATIONS")
    assert graph.ask(BUDGET, model=ScriptedChat("", "Tight [1].")).sources[0].chunk_id == "s"
    assert Path(graph.uri, "conversations.sqlite").exists()


@pytest.mark.parametrize(("question", "session"), [("", None), ("x", ""), ("x", "s" * 129)])
def test_bad_arguments_are_refused_before_the_first_step(footage, question, session):
    with pytest.raises(InvalidInputError):
        footage.ask_stream(question, session, model=ScriptedChat())


def test_an_unreachable_model_says_what_to_do(footage, mmkg, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LLM_PROVIDER", "ollama")
        monkeypatch.setenv("LLM_BASE_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1")
        result = mmkg("ask", footage.uri, BUDGET)
    assert result.code == 1
    assert result.err.count("\n") == 1
    assert "ollama serve" in result.err
    assert "LLM_PROVIDER=local" in result.err


def test_langsmith_tracing_stays_off_where_the_host_program_has_it_on(footage):
    from langsmith import tracing_context
    from langsmith.utils import tracing_is_enabled

    class Watching(ScriptedChat):
        def _generate(self, messages, max_tokens):
            traced.append(tracing_is_enabled())
            return ""

    traced = []
    with tracing_context(enabled="local"):
        footage.ask(BUDGET, model=Watching())
    assert traced == [False, False]


@pytest.mark.parametrize("variable", ["LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"])
def test_langchains_old_tracing_switches_change_nothing(footage, monkeypatch, variable):
    monkeypatch.setenv(variable, "true")
    tracers = []
    monkeypatch.setattr(LangChainTracer, "__init__", lambda self, **_: tracers.append(self))
    assert footage.ask(BUDGET, model=ScriptedChat("budget", "Cut [1].")).answer == "Cut [1]."
    assert not tracers


def test_an_unfinished_reply_is_not_passed_off_as_whole(footage):
    class Wordy(ScriptedChat):
        def _generate(self, messages, max_tokens):
            raise CutOffError(self.name, super()._generate(messages, max_tokens))

    steps, answer = steps_and_answer(footage, BUDGET, Wordy("speaker", "It was cut [1], but not"))
    assert "budget" in steps["rewrite"]
    assert answer.answer == "It was cut [1], but not\n\n(The model's reply was cut off.)"


def test_end_to_end_on_a_real_small_model(footage, mmkg, monkeypatch):
    monkeypatch.setenv("LLM_PROVIDER", "local")
    monkeypatch.delenv("LLM_MODEL", raising=False)
    answer = mmkg("ask", footage.uri, "What is the bicycle leaning against?", "--json").json
    assert "[1]" in answer["answer"]
    assert not answer["answer"].startswith("These moments match")
    assert answer["sources"][0]["video_name"] == "bikes.mp4"
    assert answer["sources"][0]["timestamp_end"] > 7.5
