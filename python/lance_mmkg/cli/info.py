"""`mmkg info`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, printable


def info(
    graph: GraphArgument,
    version: Annotated[int | None, typer.Option(help="Describe an earlier version.")] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Describe a graph: its version, model, contents and assets."""
    facts = open_graph(graph, storage_option, version).info()
    if as_json:
        print_json(facts)
        return

    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Table

    summary = Table.grid(padding=(0, 2))
    summary.add_row("version", f"{facts['version']} (format {facts['format_version']})")
    model = facts["embedding_model"] or "your own vectors"
    summary.add_row("model", f"{printable(model)}, {facts['embedding_dim']} dimensions")
    summary.add_row("vector index", "yes" if facts["indexed"] else "no")
    on_disk, needed = decimal(facts["size_bytes"]), decimal(facts["version_bytes"])
    summary.add_row("size", f"{on_disk}, of which this version needs {needed}")
    for table, rows in facts["tables"].items():
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in facts["types"].get(table, {}).items())
        summary.add_row(table, f"{rows:,} ({kinds})" if kinds else f"{rows:,}")
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(summary)

    if facts["assets"]:
        assets = Table(box=None, pad_edge=False)
        assets.add_column("asset", no_wrap=True)
        assets.add_column("name", overflow="fold")
        assets.add_column("seconds", justify="right")
        for asset in facts["assets"]:
            seconds = f"{asset['duration']:.1f}" if asset["duration"] else ""
            assets.add_row(printable(asset["id"]), printable(asset["name"]), seconds)
        console.print("", assets)
