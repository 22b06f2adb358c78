"""`mmkg reembed`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def reembed(
    graph: GraphArgument,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An open_clip model, in place of the default one."),
    ] = None,
    text_only: Annotated[
        bool, typer.Option("--text-only", help="Keep the picture model and its embeddings.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Drop embeddings that have no picture behind them.")
    ] = False,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Embed the stored pictures and text again, by default with the multilingual models."""
    from rich.console import Console

    with Console(stderr=True).status("") as status:
        report = open_graph(graph, storage_option).reembed(
            model,
            text_only=text_only,
            discard=discard,
            on_progress=lambda done, total: status.update(f"{done:,} of {total:,} pictures"),
        )
    if as_json:
        print_json(report)
    else:
        print_lines(
            f"version {report.version}: made {report.embeddings:,} embedding(s) and "
            f"{report.text_vectors:,} text vector(s), and discarded {len(report.discarded):,}"
        )
