"""`mmkg supercut`"""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def supercut(
    graph: GraphArgument,
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="What to look for.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The MP4 file to write.")],
    per_text: Annotated[int, typer.Option(min=1, help="The most moments for each text.")] = 3,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Join the clips that match some texts into one film."""
    from lance_mmkg.search import pick_clips

    library = open_graph(graph, storage_option)
    film = library.supercut(pick_clips(library, texts, per_text), output)
    if as_json:
        print_json(film)
    else:
        print_lines(
            f"{film.path}: {film.parts} clip{'s' * (film.parts != 1)}, {film.duration:.1f} s"
        )
