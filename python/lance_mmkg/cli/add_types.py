"""`mmkg add-types`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph, parse_pairs
from lance_mmkg.cli.output import print_commit
from lance_mmkg.errors import InvalidInputError


def add_types(
    graph: GraphArgument,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="An entity type. May be repeated.")
    ] = None,
    edge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE=SOURCE,TARGET",
            help="An edge type, and the labels of its ends. May be repeated.",
        ),
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Declare entity and edge types."""
    if not (entity or edge):
        raise InvalidInputError("give at least one --entity or --edge")
    edges = {name: ends.split(",") for name, ends in parse_pairs(edge).items()}
    version = open_graph(graph, storage_option).add_types(entity, edges)
    print_commit(version, f"declared {', '.join([*(entity or []), *edges]).upper()}", as_json)
