"""`mmkg schema`."""

from typing import Annotated, Any

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def schema(
    graph: GraphArgument,
    version: Annotated[int | None, typer.Option(help="Describe an earlier version.")] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """List the labels, properties and edge types. JSON adds functions and examples."""
    described = open_graph(graph, storage_option, version).schema()
    if as_json:
        print_json(described)
        return
    for nodes in described["nodes"]:
        kinds = "".join(f", {it['count']:,} {it['label']}" for it in nodes.get("sublabels", []))
        print_lines(f"(:{nodes['label']})  {nodes['count']:,}{kinds}", *_properties(nodes))
    for edges in described["edges"]:
        print_lines(f"{edges['pattern']}  {edges['count']:,}", *_properties(edges))


def _properties(described: dict[str, Any]) -> list[str]:
    return [f"    {name}: {kind}" for name, kind in described["properties"].items()]
