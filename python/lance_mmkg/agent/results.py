"""What the agent reports."""

from dataclasses import dataclass

from lance_mmkg.search import Moment


@dataclass(frozen=True)
class Step:
    """Something the agent has just done."""

    name: str
    """`classify`, `rewrite`, `retrieve`, `flashback` or `reason`."""
    detail: str


@dataclass(frozen=True)
class Answer:
    """The agent's reply to one question."""

    answer: str
    """The text, in which `[1]` cites the first source."""
    sources: list[Moment]
    """The evidence. It comes from the graph, never from the model."""
    session_id: str
    """Pass it with the next question to continue the conversation."""
