"""The agent's steps, as a LangGraph graph.

think ─┬─ act ── think ...          A model that calls tools
       └─ classify ─┬─ recall       Any other, or one whose calls led to no answer
                    └─ rewrite ── retrieve ─┬─ flashback ─┐
                                            └─────────────┴─ fit ── reason
"""

from collections.abc import Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lance_mmkg.agent import prompts, questions, retrieval
from lance_mmkg.agent.conversations import Turn
from lance_mmkg.agent.gathering import Findings, gather
from lance_mmkg.agent.library import Library
from lance_mmkg.agent.results import Step
from lance_mmkg.agent.times import named_times, without_times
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

    from lance_mmkg.agent.sourcing import SourcingTools
    from lance_mmkg.agent.tool_loop import ToolLoop

if TYPE_CHECKING:
    from lance_mmkg.graph import MediaGraph

NO_EVIDENCE = "I found nothing in the library about that."

# The tool loop keeps to its own bound, but refuses each call past it in a step of its own.
_MOST_STEPS = 10_000

Update = dict[str, Any]


@dataclass
class State:
    """One question's progress. Each step returns the fields that it sets, `step` among them."""

    graph: GraphStore
    model: ChatModel
    question: str
    history: Sequence[Turn]
    video_ids: Sequence[str] | None
    loop: ToolLoop | None
    needs_search: bool = True
    query: str = ""
    found: Findings = field(default_factory=Findings)
    answer: str = ""
    step: Step | None = None


def tool_loop(
    graph: "MediaGraph",
    model: ChatModel,
    question: str,
    history: Sequence[Turn],
    video_ids: Sequence[str] | None,
    out: Path | None,
) -> ToolLoop | None:
    """The loop for a model that may call tools."""
    if not model.calls_tools:
        return None
    tools = SourcingTools(graph, video_ids, out)
    return ToolLoop(model, tools, Library(graph, video_ids), question, history)


def think(state: State) -> Update:
    assert state.loop
    answer = state.loop.think()
    return {"answer": answer, "query": state.question if answer else ""}


def act(state: State) -> Update:
    assert state.loop
    return {"step": state.loop.act()}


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
    asked = prompts.rewrite(state.model, state.question, state.history) or state.question
    query = questions.event_in(without_times(asked))
    if not stems(query) or (named_times(state.question) and not questions.names_more_than(query)):
        # "And before that?" is about whatever the last question was.
        query = state.history[-1].query if state.history else query or state.question
    return {"query": query, "step": Step("rewrite", query)}


def retrieve(state: State) -> Update:
    tokens = state.model.context_tokens
    found = gather(state.graph, state.video_ids, state.question, state.query, tokens)
    places = "; ".join(item.moment.place for item in found.evidence)
    detail = places or ("the list of files" if found.facts else "nothing")
    return {"found": found, "step": Step("retrieve", detail)}


def flashback(state: State) -> Update:
    best, *others = state.found.evidence
    direction = questions.direction(state.question) or "before"
    anchor, *around = retrieval.flashback(state.graph, best, state.question, direction)
    detail = around[0].moment.place if around else f"nothing {direction} {best.moment.place}"
    found = replace(state.found, evidence=[anchor, *around, *others])
    return {"found": found, "step": Step("flashback", detail)}


def fit(state: State) -> Update:
    found, summarised = prompts.fit(state.model, state.question, state.history, state.found)
    step = Step("summarise", "what is too long for the model's context") if summarised else None
    return {"found": found, "step": step}


def reason(state: State) -> Update:
    evidence = state.found.evidence
    if not (evidence or state.found.facts):
        return {"answer": NO_EVIDENCE, "step": Step("reason", "no evidence")}
    ids = [picture.id for item in evidence for picture in item.pictures]
    jpegs = dict(zip(ids, state.graph.payloads(ids), strict=True))
    answer = prompts.reason(state.model, state.question, state.history, state.found, jpegs)
    return {"answer": answer, "step": Step("reason", f"from {len(evidence)} sources")}


def _at_start(state: State) -> str:
    return "think" if state.loop else "classify"


def _after_think(state: State) -> str:
    return "act" if state.loop and state.loop.waiting else END if state.answer else "classify"


def _after_act(state: State) -> str:
    return "act" if state.loop and state.loop.waiting else "think"


def _after_classify(state: State) -> str:
    return "rewrite" if state.needs_search else "recall"


def _after_recall(state: State) -> str:
    return END if any(map(str.isalpha, state.answer)) else "rewrite"


def _after_retrieve(state: State) -> str:
    return "flashback" if state.found.anchored and questions.direction(state.question) else "fit"


@cache
def _workflow() -> CompiledStateGraph:
    steps = StateGraph(State)
    for step in (think, act, classify, recall, rewrite, retrieve, flashback, fit, reason):
        steps.add_node(step)
    steps.add_conditional_edges(START, _at_start, ["think", "classify"])
    steps.add_conditional_edges("think", _after_think, ["act", "classify", END])
    steps.add_conditional_edges("act", _after_act, ["act", "think"])
    steps.add_conditional_edges("classify", _after_classify, ["rewrite", "recall"])
    steps.add_conditional_edges("recall", _after_recall, ["rewrite", END])
    steps.add_edge("rewrite", "retrieve")
    steps.add_conditional_edges("retrieve", _after_retrieve, ["flashback", "fit"])
    steps.add_edge("flashback", "fit")
    steps.add_edge("fit", "reason")
    return steps.compile()


def run(state: State) -> Iterator[Update]:
    """What each step sets, as it finishes."""
    # LANGSMITH_TRACING, set for some other program, would send frames and transcripts away.
    with tracing_context(enabled=False):
        untraced = copy_context()
    # LangChain fails on LANGCHAIN_TRACING unless it has a newer tracer. This one does nothing.
    untraced.run(tracing_v2_callback_var.set, cast(Any, BaseCallbackHandler()))
    stream = _workflow().stream(state, {"recursion_limit": _MOST_STEPS}, stream_mode="updates")
    # A context of its own also lets the caller resume this generator from any thread.
    while updates := untraced.run(next, stream, None):
        yield from updates.values()
