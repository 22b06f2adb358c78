"""Media rows, and models whose replies a test chooses."""

import numpy as np
from lance_mmkg.models import ChatModel
from lance_mmkg.search.relevance import NEUTRAL_TEXT


def node(node_id, kind, start, end, asset_id, *, text=None, cosine=None):
    """A media row. `cosine` is what its embedding scores against any query of `Unit`'s."""
    return {
        "id": node_id,
        "type": kind,
        "start_time": float(start),
        "end_time": float(end),
        "asset_id": asset_id,
        "text": text,
        "embedding": None if cosine is None else [cosine, (1 - cosine**2) ** 0.5],
    }


class Unit:
    """A picture model with one vector for every query. Its neutral text has no direction."""

    name, dim = "unit", 2

    def embed_texts(self, inputs):
        return np.array([[text != NEUTRAL_TEXT, 0] for text in inputs], np.float32)

    embed_images = embed_texts


class ScriptedChat(ChatModel):
    """Gives the replies in turn, and keeps the prompts."""

    def __init__(self, *replies):
        self.replies, self.prompts = list(replies), []

    def _generate(self, messages, max_tokens):
        self.prompts.append(messages)
        return self.replies.pop(0)
