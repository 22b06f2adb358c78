"""An agent that answers questions about a library from what it retrieves."""

from lance_mmkg.agent.asking import ask, ask_stream
from lance_mmkg.agent.results import Answer, Step

__all__ = ["Answer", "Step", "ask", "ask_stream"]
