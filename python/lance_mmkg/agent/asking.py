"""The entry points of the agent."""

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import uuid4

from lance_mmkg.agent.conversations import Conversation, Turn
from lance_mmkg.agent.results import Answer, Step
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.models import ChatModel, chat_model
from lance_mmkg.search.finder import check_text, resolve_videos
from lance_mmkg.store import GraphStore

MAX_SESSION_ID_CHARS = 128


def ask(
    graph: GraphStore,
    question: str,
    session_id: str | None = None,
    video_ids: Sequence[str] | None = None,
    model: ChatModel | None = None,
) -> Answer:
    """Answer a question. See `MediaGraph.ask`."""
    *_, answer = ask_stream(graph, question, session_id, video_ids, model)
    assert isinstance(answer, Answer)
    return answer


def ask_stream(
    graph: GraphStore,
    question: str,
    session_id: str | None = None,
    video_ids: Sequence[str] | None = None,
    model: ChatModel | None = None,
) -> Iterator[Step | Answer]:
    """Each step as it is done, and then the answer. Bad arguments are refused at once."""
    from lance_mmkg.agent.workflow import State, run

    check_text(question)
    if session_id is None:
        session_id = str(uuid4())
    elif not (0 < len(session_id) <= MAX_SESSION_ID_CHARS and session_id.isprintable()):
        raise InvalidInputError(f"a session id is 1 to {MAX_SESSION_ID_CHARS} printable characters")
    graph = graph.snapshot()
    videos = resolve_videos(graph, video_ids)
    conversation = Conversation(graph, session_id)
    history = conversation.recent_turns()
    state = State(graph, model or chat_model(), question, history, videos)
    return _report(question, run(state), conversation, history)


def _report(
    question: str,
    updates: Iterator[dict[str, Any]],
    conversation: Conversation,
    history: Sequence[Turn],
) -> Iterator[Step | Answer]:
    result: dict[str, Any] = {"found": []}
    for update in updates:
        result |= update
        if "step" in update:
            yield update["step"]
    node_ids = [node_id for item in result["found"] for node_id in item.node_ids]
    conversation.add(Turn(question, result["query"], result["answer"]), history, node_ids)
    sources = [item.moment for item in result["found"]]
    yield Answer(result["answer"], sources, conversation.session_id)
