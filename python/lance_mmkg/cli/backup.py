"""`mmkg backup`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def backup(
    graph: GraphArgument,
    target: Annotated[str, typer.Argument(metavar="COPY", help="A new folder or s3:// address.")],
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Copy the latest version, and verify the copy. Others may go on writing."""
    version = open_graph(graph, storage_option).backup(target)
    print_commit(version, f"copied to {target}", as_json, uri=target)
