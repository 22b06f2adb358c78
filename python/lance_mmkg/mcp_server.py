"""A graph's schema, search, Cypher, frames and supercut as Model Context Protocol tools."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from lance_mmkg.errors import InvalidInputError, MmkgError, needs_extra
from lance_mmkg.graph import MediaGraph
from lance_mmkg.query import QueryOptions
from lance_mmkg.query.results import to_json_rows

with needs_extra("mcp"):
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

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
        self._graph, self._folder = graph, folder.resolve()

    def schema(self) -> dict[str, Any]:
        """The graph's labels with their properties, its edge types, and an example query."""
        with self._latest() as graph:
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
        with self._latest() as graph:
            moments = graph.search(query, top_k, include_visual, include_audio, video_ids)
            return _sized({"results": [asdict(moment) for moment in moments]})

    def cypher(self, query: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """Run a read-only Cypher query. Media bytes appear as sizes: return ids and call `frames`.

        At most 200 rows come back, and `truncated` says whether there were more.
        """
        with self._latest() as graph:
            rows: list[dict[str, Any]] = []
            for batch in graph.stream(query, parameters, **QUERY_LIMITS):
                rows += to_json_rows(pa.Table.from_batches([batch[: MAX_ROWS + 1 - len(rows)]]))
                if len(rows) > MAX_ROWS:
                    break
            return _sized({"rows": rows[:MAX_ROWS], "truncated": len(rows) > MAX_ROWS})

    def frames(self, node_ids: list[str]) -> list[str | Image]:
        """Look at up to 12 frames or photos, each after its id. A clip gives its middle frame."""
        with self._latest() as graph:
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
        """Join clips, in order, into a new MP4 file and give its path.

        A frame or a speech segment stands for its clip. `file_name` has no folder part.
        """
        with self._latest() as graph:
            if not re.fullmatch(r"\w[\w .()-]*\.mp4", file_name, re.IGNORECASE):
                raise InvalidInputError("file_name must be a plain name that ends in .mp4")
            path = self._folder / file_name
            if path.exists() or path.is_symlink():
                raise InvalidInputError(f"{path} exists; choose another file_name")
            self._folder.mkdir(parents=True, exist_ok=True)
            return {**asdict(graph.supercut(node_ids, path)), "path": str(path)}

    @contextmanager
    def _latest(self) -> Iterator[MediaGraph]:
        """The newest version. Expected failures reach the client with their cause."""
        try:
            self._graph.refresh()
            yield self._graph.snapshot()
        except (MmkgError, OSError) as error:
            raise ToolError(str(error)) from error


def _sized(result: dict[str, Any]) -> dict[str, Any]:
    size = len(json.dumps(result, ensure_ascii=False))
    if size > MAX_RESULT_CHARS:
        raise InvalidInputError(
            f"the result has {size:,} characters and the limit is {MAX_RESULT_CHARS:,}; "
            "ask for fewer rows, or for properties in place of whole nodes and embeddings"
        )
    return result


def create_server(graph: MediaGraph, folder: Path) -> MCPServer:
    """A server for `graph` that writes supercuts into `folder`, and nowhere else."""
    server = MCPServer("lance-mmkg", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools = Tools(graph, folder)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (tools.schema, tools.search, tools.cypher):
        server.add_tool(tool, annotations=reads)
    server.add_tool(tools.frames, annotations=reads, structured_output=False)
    adds = ToolAnnotations(destructive_hint=False, open_world_hint=False)
    server.add_tool(tools.supercut, annotations=adds)
    return server
