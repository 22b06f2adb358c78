"""`mmkg drop-columns`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.editing import TableArgument
from lance_mmkg.cli.output import print_commit


def drop_columns(
    graph: GraphArgument,
    table: TableArgument,
    columns: Annotated[list[str], typer.Argument(metavar="COLUMN...", help="Their names.")],
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Drop columns of your own. Run compact to erase their values."""
    version = open_graph(graph, storage_option).drop_columns(table, *columns)
    print_commit(version, f"dropped {', '.join(columns)}", as_json)
