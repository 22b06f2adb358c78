"""A graph as a LangChain retriever, and the agent's tools as LangChain tools."""

import base64
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from lance_mmkg.errors import needs_extra
from lance_mmkg.graph import MediaGraph
from lance_mmkg.search.relevance import LIKELY

with needs_extra("agent"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables.config import run_in_executor
    from langchain_core.tools import BaseTool, StructuredTool, ToolException

    from lance_mmkg.agent.tools import ToolError, Tools, as_json, definitions


class MediaGraphRetriever(BaseRetriever):
    """`graph.search` as a retriever. A document is a moment, with its fields as metadata."""

    graph: MediaGraph
    k: int = 5
    min_score: float = LIKELY
    include_visual: bool = True
    include_audio: bool = True
    video_ids: list[str] | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None
    ) -> list[Document]:
        top_k = self.k if k is None else k
        moments = self.graph.search(
            query, top_k, self.include_visual, self.include_audio, self.video_ids
        )
        return [
            Document(
                moment.content or f"A match for the query is shown in {moment.place}.",
                id=moment.chunk_id,
                metadata={**asdict(moment), "source": moment.link},
            )
            for moment in moments
            if moment.score >= self.min_score
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None
    ) -> list[Document]:
        search = partial(self._get_relevant_documents, query, run_manager=run_manager, k=k)
        return await run_in_executor(None, search)


def graph_tools(graph: MediaGraph, out: str | PathLike[str] = ".") -> list[BaseTool]:
    """The tools that the agent and MCP have. `supercut` writes into the folder `out`."""
    tools = Tools(graph, Path(out))

    def tool(name: str, description: str, parameters: dict[str, Any]) -> BaseTool:
        def run(**arguments: Any) -> str | list[dict[str, str]]:
            try:
                result = tools.call(name, arguments)
            except ToolError as error:
                raise ToolException(str(error)) from None
            if isinstance(result, list):
                return [block for picture in result for block in _blocks(*picture)]
            return as_json(result)

        return StructuredTool(
            name=name,
            description=description,
            args_schema=parameters,
            func=run,
            handle_tool_error=True,
        )

    return [tool(**deepcopy(definition)) for definition in definitions()]


def _blocks(label: str, jpeg: bytes) -> list[dict[str, str]]:
    image = {"base64": base64.b64encode(jpeg).decode(), "mime_type": "image/jpeg"}
    return [{"type": "text", "text": label}, {"type": "image", **image}]
