"""`mmkg update`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.editing import SetOptions, TableArgument, parse_values
from lance_mmkg.cli.output import print_commit
from lance_mmkg.errors import InvalidInputError


def update(
    graph: GraphArgument,
    table: TableArgument,
    row: Annotated[
        list[str],
        typer.Argument(
            metavar="ID | SOURCE TYPE TARGET",
            help="A node's id, an entity's or asset's name, or an edge.",
        ),
    ],
    values: SetOptions = None,
    clear: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Make this null. May be repeated.")
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Set or clear properties of a node or an edge."""
    library = open_graph(graph, storage_option)
    key = ("source_id", "type", "target_id") if table.endswith("Edges") else ("id",)
    changes = parse_values(library, table, values) | dict.fromkeys(clear or [])
    if len(row) != len(key):
        raise InvalidInputError(f"a row of {table} is given by its {', '.join(key)}")
    if not changes:
        raise InvalidInputError("give at least one --set or --clear")
    if fixed := changes.keys() & key:
        raise InvalidInputError(f"{min(fixed)} says which row is meant, and cannot be changed")
    resolve = {"Entities": library.resolve_entity, "Assets": library.resolve_asset}.get(table, str)
    version = library.update(table, [changes | dict(zip(key, map(resolve, row), strict=True))])
    print_commit(version, f"updated {' '.join(row)}", as_json)
