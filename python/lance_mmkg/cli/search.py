"""`mmkg search`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines, printable
from lance_mmkg.errors import InvalidInputError

if TYPE_CHECKING:
    from lance_mmkg.search import Moment

VideosOption = Annotated[
    list[str] | None,
    typer.Option("--video", metavar="ID|NAME", help="Look only in this file. May be repeated."),
]


def search(
    graph: GraphArgument,
    text: Annotated[str | None, typer.Argument(help="Something shown or said.")] = None,
    image: Annotated[Path | None, typer.Option(help="Search for this picture instead.")] = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="How many moments to list.")] = 5,
    visual: Annotated[bool, typer.Option(help="Search pictures and captions.")] = True,
    audio: Annotated[bool, typer.Option(help="Search speech.")] = True,
    video: VideosOption = None,
    entity: Annotated[
        list[str] | None,
        typer.Option(metavar="ID|NAME", help="Look only in what is linked to it. May be repeated."),
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Find the moments in which something is shown or said."""
    query = text if image is None else image
    if query is None or None not in (text, image):
        raise InvalidInputError("give either a text or --image")
    moments = open_graph(graph, storage_option).search(query, top_k, visual, audio, video, entity)
    if as_json:
        print_json(moments)
    elif moments:
        print_moments(moments)
    else:
        print_lines("No moments found.")


def print_moments(moments: Sequence["Moment"]) -> None:
    """List moments, numbered as answers cite them."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, overflow="fold") for name in ("", "score", "type", "moment", "text")]
    table = Table(*columns, box=None, pad_edge=False)
    for number, moment in enumerate(moments, 1):
        score = f"{moment.score:.2f}"
        table.add_row(
            f"[{number}]", score, moment.chunk_type, moment.link, printable(moment.content)
        )
    Console(markup=False, emoji=False, highlight=False).print(table)
