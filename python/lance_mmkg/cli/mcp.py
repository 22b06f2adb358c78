"""`mmkg mcp`."""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, StorageOptions, open_graph


def mcp(
    graph: GraphArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for supercuts.")] = Path(),
    storage_option: StorageOptions = None,
) -> None:
    """Offer the graph to an MCP client, over standard input and output."""
    from lance_mmkg.mcp_server import create_server

    create_server(open_graph(graph, storage_option), out).run("stdio")
