"""`mmkg delete`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def delete(
    graph: GraphArgument,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The nodes' ids.")],
    table: Annotated[
        str | None, typer.Option(help="MediaNodes, Entities or Assets, where they share an id.")
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Delete nodes with their edges. Run compact to free their bytes."""
    version = open_graph(graph, storage_option).delete(ids, table=table)
    print_commit(version, f"deleted {', '.join(ids)}", as_json)
