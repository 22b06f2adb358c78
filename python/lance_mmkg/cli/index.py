"""`mmkg index`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def index(
    graph: GraphArgument,
    retrain: Annotated[bool, typer.Option("--retrain", help="Build it anew.")] = False,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Build or refresh the vector index for approximate search. Cypher stays exact."""
    version = open_graph(graph, storage_option).index(retrain=retrain)
    print_commit(version, "the vector index is up to date", as_json)
