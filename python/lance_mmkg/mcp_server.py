"""A graph's schema, search, Cypher, frames and supercut as Model Context Protocol tools."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial, wraps
from pathlib import Path
from typing import Any

import pyarrow as pa

from lance_mmkg.cancellation import cancellable
from lance_mmkg.errors import InternalError, InvalidInputError, MmkgError, needs_extra
from lance_mmkg.graph import MediaGraph
from lance_mmkg.messages import public_message
from lance_mmkg.query import QueryOptions
from lance_mmkg.query.results import payload_size

with needs_extra("mcp"):
    from anyio import to_thread
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    from lance_mmkg.json_text import json_rows
    from lance_mmkg.media.payloads import payload_pictures
    from lance_mmkg.media.pictures import encode_jpeg

MAX_ROWS = 200
MAX_RESULT_CHARS = 100_000
MAX_FRAMES = 12
MAX_FRAME_EDGE = 1024
QUERY_LIMITS = QueryOptions(timeout=30, memory_limit=1 << 30)

_INSTRUCTIONS = """\
A library of video, sound and photos. Find moments with `search`, look at them with `frames`, \
and join clips with `supercut`. For structure, read `schema` and then use `cypher`."""

_NOTES = [
    "Times are offsets in the source file, counted from 1970-01-01T00:00:00.",
    "A media node's asset_id is an Asset's id. Its text is its transcript or caption.",
    "visual_similarity(n, $text) is the cosine of a frame or clip with a text or another node. "
    "Sort by it: true matches with a text score only about 0.1.",
    "temporal_window(n, before=5), after=5 or seconds=5 lists the nodes around n in its file.",
]
_EXAMPLE = (
    "MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $q) DESC LIMIT 1 "
    "UNWIND temporal_window(n, before=5) AS m WITH m WHERE m:Frame RETURN m.id, m.start_time"
)


class Tools:
    """Each public method is a tool, and its docstring is what the client's model reads."""

    def __init__(self, graph: MediaGraph, folder: Path) -> None:
        self._graph, self._folder = graph.without_local_paths(), folder.resolve()

    def schema(self) -> dict[str, Any]:
        """The graph's labels with their properties, its edge types, and an example query."""
        graph = self._latest()
        config = graph.engine.config()

        def properties(table: str) -> dict[str, str]:
            return {field.name: str(field.type) for field in graph.table(table).schema}

        tables = dict.fromkeys(node.table for node in config.nodes)
        return {
            "nodes": [
                {
                    "labels": [node.name for node in config.nodes if node.table == table],
                    "properties": properties(table),
                    "count": graph.table(table).count_rows(),
                }
                for table in tables
            ],
            "edges": [
                {
                    "pattern": f"(:{edge.source_label})-[:{edge.name}]->(:{edge.target_label})",
                    "properties": list(properties(edge.table)),
                }
                for edge in config.relationships
            ],
            "notes": _NOTES,
            "example": _EXAMPLE,
        }

    def search(
        self,
        query: str,
        top_k: int = 5,
        include_visual: bool = True,
        include_audio: bool = True,
        video_ids: list[str] | None = None,
    ) -> dict[str, Any]:
        """Find the moments in which something is shown or said, best first.

        Times are seconds, and a score above 0.5 is a likely match. Pass a result's frame_id to
        `frames` to see it, and its clip_ids to `supercut`.
        """
        graph = self._latest()
        moments = graph.search(query, top_k, include_visual, include_audio, video_ids)
        results = [asdict(moment) for moment in moments]
        _within_limit(json.dumps(results, ensure_ascii=False))
        return {"results": results}

    def cypher(self, query: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """Run a read-only Cypher query. Media bytes appear as sizes: return ids and call `frames`.

        At most 200 rows come back, and `truncated` says whether there were more.
        """
        graph = self._latest()
        with graph.stream(query, parameters, **QUERY_LIMITS) as batches:
            table = pa.Table.from_batches([], batches.schema)
            for batch in batches:
                table = pa.concat_tables([table, pa.table(batch)])
                if table.num_rows > MAX_ROWS:
                    break
        text = ""
        for piece in json_rows(table[:MAX_ROWS], payload_size):
            text = _within_limit(text + piece.decode())
        return {"rows": json.loads(text), "truncated": table.num_rows > MAX_ROWS}

    def frames(self, node_ids: list[str]) -> list[str | Image]:
        """Look at up to 12 frames or photos, each after its id. A clip gives its middle frame."""
        graph = self._latest()
        if not 1 <= len(node_ids) <= MAX_FRAMES:
            raise InvalidInputError(f"give 1 to {MAX_FRAMES} ids, not {len(node_ids)}")
        content: list[str | Image] = []
        for node_id, payload in zip(node_ids, graph.payloads(node_ids), strict=True):
            pictures = payload_pictures(payload) if payload else []
            if not pictures:
                raise InvalidInputError(f"node {node_id} has no picture")
            pictures[0].thumbnail((MAX_FRAME_EDGE, MAX_FRAME_EDGE))
            content += [node_id, Image(data=encode_jpeg(pictures[0]), format="jpeg")]
        return content

    def supercut(self, node_ids: list[str], file_name: str = "supercut.mp4") -> dict[str, Any]:
        """Join clips, in order, into a new MP4 file in the server's output folder.

        A frame or a speech segment stands for its clip. `file_name` has no folder part.
        """
        graph = self._latest()
        if not re.fullmatch(r"\w[\w .()-]*\.mp4", file_name, re.IGNORECASE):
            raise InvalidInputError("file_name must be a plain name that ends in .mp4")
        path = self._folder / file_name
        if path.exists() or path.is_symlink():
            raise InvalidInputError(f"{file_name} exists; choose another file_name")
        self._folder.mkdir(parents=True, exist_ok=True)
        return {**asdict(graph.supercut(node_ids, path)), "path": file_name}

    def _latest(self) -> MediaGraph:
        self._graph.refresh()
        return self._graph.snapshot()


def _within_limit(result: str) -> str:
    if len(result) > MAX_RESULT_CHARS:
        raise InvalidInputError(
            f"the result is too long, since the limit is {MAX_RESULT_CHARS:,} characters; "
            "ask for fewer rows, or for properties in place of whole nodes and embeddings"
        )
    return result


def _served(tool: Callable[..., Any], graph_uri: str) -> Callable[..., Awaitable[Any]]:
    """A tool that stops when its call is cancelled, and tells the client why it failed."""

    @wraps(tool)
    async def call(**arguments: Any) -> Any:
        with cancellable() as cancel:
            try:
                return await to_thread.run_sync(partial(tool, **arguments), abandon_on_cancel=True)
            except (MmkgError, InternalError, OSError) as error:
                raise ToolError(public_message(error, graph_uri)) from None
            finally:
                cancel.set()

    return call


def create_server(graph: MediaGraph, folder: Path) -> MCPServer:
    """A server for `graph` that writes supercuts into `folder`, and nowhere else."""
    server = MCPServer("lance-mmkg", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools = Tools(graph, folder)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (tools.schema, tools.search, tools.cypher):
        server.add_tool(_served(tool, graph.uri), annotations=reads)
    server.add_tool(_served(tools.frames, graph.uri), annotations=reads, structured_output=False)
    adds = ToolAnnotations(destructive_hint=False, open_world_hint=False)
    server.add_tool(_served(tools.supercut, graph.uri), annotations=adds)
    return server
