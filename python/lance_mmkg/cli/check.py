"""`mmkg check`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def check(
    graph: GraphArgument,
    decode: Annotated[bool, typer.Option("--decode", help="Also decode every payload.")] = False,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Verify ids, edges and payloads. The exit status is 1 if anything is wrong."""
    report = open_graph(graph, storage_option).check(decode=decode)
    if as_json:
        print_json(report)
    else:
        verdict = "ok" if report.ok else f"problems: {len(report.problems):,}"
        read = f"{sum(report.rows.values()):,} rows and {report.payloads:,} payloads"
        print_lines(*report.problems, f"version {report.version}: read {read}; {verdict}")
    if not report.ok:
        raise typer.Exit(1)
