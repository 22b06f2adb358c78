"""The entry points of the agent."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from lance_mmkg.agent.conversations import Conversation, Turn
from lance_mmkg.agent.results import Answer, Step
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.models import ChatModel, chat_model
from lance_mmkg.search.criteria import check_text
from lance_mmkg.search.finder import resolve_videos

if TYPE_CHECKING:
    from lance_mmkg.agent.workflow import State
    from lance_mmkg.graph import MediaGraph

MAX_SESSION_ID_CHARS = 128


def ask_stream(
    graph: "MediaGraph",
    question: str,
    session_id: str | None = None,
    video_ids: Sequence[str] | None = None,
    model: ChatModel | None = None,
    out: str | PathLike[str] | None = None,
) -> Iterator[Step | Answer]:
    """Each step as it is done, and then the answer. Bad arguments are refused at once."""
    from lance_mmkg.agent.workflow import State, tool_loop

    check_text(question)
    if session_id is None:
        session_id = str(uuid4())
    elif not (0 < len(session_id) <= MAX_SESSION_ID_CHARS and session_id.isprintable()):
        raise InvalidInputError(f"a session id is 1 to {MAX_SESSION_ID_CHARS} printable characters")
    graph, model = graph.snapshot(), model or chat_model()
    videos = resolve_videos(graph, video_ids)
    conversation = Conversation(graph, session_id)
    history = conversation.recent_turns()
    loop = tool_loop(graph, model, question, history, videos, None if out is None else Path(out))
    return _report(State(graph, model, question, history, videos, loop), conversation)


def _report(state: "State", conversation: Conversation) -> Iterator[Step | Answer]:
    from lance_mmkg.agent.workflow import run

    result: dict[str, Any] = {}
    for update in run(state):
        result |= update
        if update.get("step"):
            yield update["step"]
    evidence = result["found"].evidence if "found" in result else []
    sources, films = [item.moment for item in evidence], []
    drawn_on = {node_id for item in evidence for node_id in item.node_ids}
    if state.loop:
        films = state.loop.tools.films
        if "needs_search" not in result:
            sources, drawn_on = state.loop.tools.sources, state.loop.tools.drawn_on
    turn = Turn(state.question, result["query"], result["answer"])
    conversation.add(turn, state.history, list(drawn_on))
    yield Answer(result["answer"], sources, conversation.session_id, films)
