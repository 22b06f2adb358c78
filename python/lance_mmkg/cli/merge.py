"""`mmkg merge`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def merge(
    graph: GraphArgument,
    kept: Annotated[str, typer.Argument(help="The id or name of the entity that stays.")],
    others: Annotated[list[str], typer.Argument(metavar="OTHER...", help="Ids or names.")],
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Make entities into the first, which keeps every edge."""
    library = open_graph(graph, storage_option)
    version = library.merge(*map(library.resolve_entity, [kept, *others]))
    print_commit(version, f"merged {', '.join(others)} into {kept}", as_json)
