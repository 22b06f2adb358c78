"""`mmkg restore`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def restore(
    graph: GraphArgument,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="A version that is kept.")],
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Make a new version with the contents of an earlier one."""
    made = open_graph(graph, storage_option).restore(version)
    print_commit(made, f"restored version {version}", as_json, restored=version)
