"""What the agent reports."""

from dataclasses import dataclass, field
from pathlib import Path

from lance_mmkg.notebook import answer_html
from lance_mmkg.search import Moment
from lance_mmkg.supercut import Span


@dataclass(frozen=True)
class Step:
    """Something the agent has just done."""

    name: str
    """A tool's name, or `classify`, `rewrite`, `retrieve`, `flashback`, `summarise` or `reason`."""
    detail: str


@dataclass(frozen=True)
class Film:
    """A supercut that the agent was asked for."""

    parts: list[Span] | list[str]
    """What `graph.supercut` takes to make it."""
    path: Path | None
    """None if the agent was given no folder to write in."""


@dataclass(frozen=True)
class Answer:
    """The agent's reply to one question."""

    answer: str
    """The text, in which `[1]` cites the first source."""
    sources: list[Moment]
    """The evidence. It comes from the graph, never from the model."""
    session_id: str
    """Pass it with the next question to continue the conversation."""
    films: list[Film] = field(default_factory=list)

    def _repr_html_(self) -> str:
        return answer_html(self.answer, self.sources)
