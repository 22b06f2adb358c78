"""`mmkg rm`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_commit


def rm(
    graph: GraphArgument,
    assets: Annotated[list[str], typer.Argument(metavar="ASSET...", help="Ids or names.")],
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Remove assets with their nodes and edges. Run compact to free their bytes."""
    library = open_graph(graph, storage_option)
    ids = list(dict.fromkeys(map(library.resolve_asset, assets)))
    version = library.remove(*ids)
    print_commit(version, f"removed {', '.join(ids)}", as_json, removed=ids)
