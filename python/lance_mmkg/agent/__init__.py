"""An agent that answers questions about a library from what it retrieves."""

from lance_mmkg.agent.asking import ask_stream
from lance_mmkg.agent.results import Answer, Film, Step

__all__ = ["Answer", "Film", "Step", "ask_stream"]
