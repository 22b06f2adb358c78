"""`MediaGraph`: the store, with the operations that are built on it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lance_mmkg.store import GraphStore

if TYPE_CHECKING:
    from os import PathLike

    from lance_mmkg.agent import Answer, Step
    from lance_mmkg.models import ChatModel
    from lance_mmkg.search import Moment, Query
    from lance_mmkg.supercut import Supercut


class MediaGraph(GraphStore):
    """A media library: graph, vectors and media bytes in one Lance folder.

    Start with `MediaGraph.create` or `MediaGraph.open`.
    """

    def search(
        self,
        query: "Query",
        top_k: int = 5,
        include_visual: bool = True,
        include_audio: bool = True,
        video_ids: Sequence[str] | None = None,
    ) -> "list[Moment]":
        """The moments that best match a text, or a picture's bytes or `Path`, best first.

        Visual moments come from pictures and captions, and audio ones from speech. `video_ids`
        takes asset ids or file names. Filters apply before the best `top_k` are chosen.
        """
        from lance_mmkg.search import search

        return search(self, query, top_k, include_visual, include_audio, video_ids)

    def supercut(self, node_ids: Sequence[str], path: "str | PathLike[str]") -> "Supercut":
        """Join nodes, in the order given, into an MP4 file, from their stored bytes alone.

        A frame or a speech segment stands for the clips that it is part of. A photo is shown for
        two seconds, and sound with no picture plays over black.
        """
        from lance_mmkg.supercut import supercut

        return supercut(self, node_ids, path)

    def ask(
        self,
        question: str,
        session_id: str | None = None,
        video_ids: Sequence[str] | None = None,
        *,
        model: "ChatModel | None" = None,
    ) -> "Answer":
        """Answer a question from the library, with its sources.

        An earlier answer's `session_id` continues that conversation. `model` replaces the chat
        model that LLM_PROVIDER names. Raises `ModelError` if the model cannot be reached.
        """
        from lance_mmkg.agent import ask

        return ask(self, question, session_id, video_ids, model)

    def ask_stream(
        self,
        question: str,
        session_id: str | None = None,
        video_ids: Sequence[str] | None = None,
        *,
        model: "ChatModel | None" = None,
    ) -> "Iterator[Step | Answer]":
        """As `ask`, giving each `Step` as it is done and the `Answer` last."""
        from lance_mmkg.agent import ask_stream

        return ask_stream(self, question, session_id, video_ids, model)
