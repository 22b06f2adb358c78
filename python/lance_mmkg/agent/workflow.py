"""The agent's steps, as a LangGraph graph.

classify ─┬─ recall
          └─ rewrite ── retrieve ─┬─ reason
                                  └─ flashback ── reason
"""

from collections.abc import Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

from lance_mmkg.agent import evidence, prompts, questions
from lance_mmkg.agent.conversations import Turn
from lance_mmkg.agent.evidence import Evidence
from lance_mmkg.agent.results import Step
from lance_mmkg.errors import needs_extra
from lance_mmkg.models import ChatModel
from lance_mmkg.search.words import stems
from lance_mmkg.store import GraphStore

with needs_extra("agent"):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import tracing_v2_callback_var
    from langgraph.graph import END, START, StateGraph
    from langgraph.graph.state import CompiledStateGraph
    from langsmith import tracing_context

NO_EVIDENCE = "I found nothing in the library about that."


Update = dict[str, Any]


@dataclass
class State:
    """One question's progress. Each step returns the fields that it sets, `step` among them."""

    graph: GraphStore
    model: ChatModel
    question: str
    history: Sequence[Turn]
    video_ids: Sequence[str] | None
    needs_search: bool = True
    query: str = ""
    found: list[Evidence] = field(default_factory=list)
    answer: str = ""
    step: Step | None = None


def classify(state: State) -> Update:
    needs_search = prompts.wants_search(state.model, state.question, state.history)
    return {
        "needs_search": needs_search,
        "step": Step("classify", "search" if needs_search else "conversation"),
    }


def recall(state: State) -> Update:
    answer = prompts.recall(state.model, state.question, state.history)
    return {"answer": answer, "query": state.history[-1].query}


def rewrite(state: State) -> Update:
    query = questions.event_in(
        prompts.rewrite(state.model, state.question, state.history) or state.question
    )
    if not stems(query):
        # "And before that?" is about whatever the last question was.
        query = state.history[-1].query if state.history else state.question
    return {"query": query, "step": Step("rewrite", query)}


def retrieve(state: State) -> Update:
    if questions.is_general(state.question):
        found = evidence.overview(state.graph, state.video_ids)
    else:
        found = evidence.retrieve(state.graph, state.query, state.video_ids)
    places = "; ".join(item.moment.place for item in found)
    return {"found": found, "step": Step("retrieve", places or "nothing")}


def flashback(state: State) -> Update:
    best, *others = state.found
    direction = questions.direction(state.question) or "before"
    frames = evidence.flashback(state.graph, best.moment, direction)
    if frames is None:
        return {"step": Step("flashback", f"no frames {direction} {best.moment.place}")}
    others = [replace(item, pictures=()) for item in others]
    return {"found": [best, frames, *others], "step": Step("flashback", frames.moment.place)}


def reason(state: State) -> Update:
    if not state.found:
        return {"answer": NO_EVIDENCE, "step": Step("reason", "no evidence")}
    wanted = [picture for item in state.found for picture in item.pictures]
    payloads = state.graph.payloads([picture.id for picture in wanted])
    pictures = {picture: jpeg for picture, jpeg in zip(wanted, payloads, strict=True) if jpeg}
    answer = prompts.reason(state.model, state.question, state.history, state.found, pictures)
    return {"answer": answer, "step": Step("reason", f"from {len(state.found)} sources")}


def _after_classify(state: State) -> str:
    return "rewrite" if state.needs_search else "recall"


def _after_recall(state: State) -> str:
    return END if any(map(str.isalpha, state.answer)) else "rewrite"


def _after_retrieve(state: State) -> str:
    return "flashback" if state.found and questions.direction(state.question) else "reason"


@cache
def _workflow() -> CompiledStateGraph:
    steps = StateGraph(State)
    for step in (classify, recall, rewrite, retrieve, flashback, reason):
        steps.add_node(step)
    steps.add_edge(START, "classify")
    steps.add_conditional_edges("classify", _after_classify, ["rewrite", "recall"])
    steps.add_conditional_edges("recall", _after_recall, ["rewrite", END])
    steps.add_edge("rewrite", "retrieve")
    steps.add_conditional_edges("retrieve", _after_retrieve, ["flashback", "reason"])
    steps.add_edge("flashback", "reason")
    return steps.compile()


def run(state: State) -> Iterator[Update]:
    """What each step sets, as it finishes."""
    # LANGSMITH_TRACING, set for some other program, would send frames and transcripts away.
    with tracing_context(enabled=False):
        untraced = copy_context()
    # LangChain fails on LANGCHAIN_TRACING unless it has a newer tracer. This one does nothing.
    untraced.run(tracing_v2_callback_var.set, cast(Any, BaseCallbackHandler()))
    stream = _workflow().stream(state, stream_mode="updates")
    # A context of its own also lets the caller resume this generator from any thread.
    while updates := untraced.run(next, stream, None):
        yield from updates.values()
