"""`mmkg transcript`."""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, StorageOptions, open_graph
from lance_mmkg.cli.output import print_lines


def transcript(
    graph: GraphArgument,
    video: Annotated[str, typer.Argument(metavar="ID_OR_NAME", help="The asset.")],
    format: Annotated[
        str | None, typer.Option(help="srt, vtt or txt. By default the file's suffix, or srt.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file.")
    ] = None,
    storage_option: StorageOptions = None,
) -> None:
    """Export what is said in a recording, with its speakers."""
    format = format or (output.suffix if output else None) or "srt"
    text = open_graph(graph, storage_option).transcript(video, format)
    if output:
        output.write_text(text, encoding="utf-8")
    elif text:
        print_lines(*text.splitlines())
