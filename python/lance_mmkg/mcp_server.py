"""The agent's tools, served by the Model Context Protocol."""

from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any

from lance_mmkg.cancellation import cancellable
from lance_mmkg.errors import needs_extra
from lance_mmkg.graph import MediaGraph

with needs_extra("mcp"):
    from anyio import to_thread
    from mcp.server.mcpserver import Image, MCPServer, exceptions
    from mcp.types import CallToolResult, TextContent, ToolAnnotations

    from lance_mmkg.agent.tools import INSTRUCTIONS, TOOL_NAMES, ToolError, Tools, as_json


def _served(tools: Tools, name: str) -> Callable[..., Awaitable[Any]]:
    """A tool that stops when its call is cancelled, and tells the client why it failed."""

    @wraps(getattr(tools, name))
    async def call(**arguments: Any) -> Any:
        with cancellable() as cancel:
            try:
                result = await to_thread.run_sync(
                    tools.call, name, arguments, abandon_on_cancel=True
                )
            except ToolError as error:
                raise exceptions.ToolError(str(error)) from None
            finally:
                cancel.set()
        if isinstance(result, list):
            return [
                block
                for label, jpeg in result
                for block in (label, Image(data=jpeg, format="jpeg"))
            ]
        # The library's own text is indented, which can make it many times as long.
        text = TextContent(type="text", text=as_json(result))
        return CallToolResult(content=[text], structured_content=result)

    return call


def create_server(graph: MediaGraph, folder: Path) -> MCPServer:
    """A server for `graph` that writes supercuts into `folder`, and nowhere else."""
    server = MCPServer("lance-mmkg", instructions=INSTRUCTIONS, log_level="WARNING")
    tools = Tools(graph, folder)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    adds = ToolAnnotations(destructive_hint=False, open_world_hint=False)
    for name in TOOL_NAMES:
        server.add_tool(
            _served(tools, name),
            annotations=adds if name == "supercut" else reads,
            structured_output=name != "frames",
        )
    return server
