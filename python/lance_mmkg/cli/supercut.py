"""`mmkg supercut`"""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines
from lance_mmkg.errors import NotFoundError


def supercut(
    graph: GraphArgument,
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="What to look for.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .mp4 film or .otio timeline to write.")
    ],
    per_text: Annotated[int, typer.Option(min=1, help="The most moments for each text.")] = 3,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Join the moments that match some texts into one film, or a timeline for an editor."""
    from lance_mmkg.supercut import pick_moments

    library = open_graph(graph, storage_option)
    picks = pick_moments(library, texts, per_text)
    unmatched = " or ".join(repr(text) for text in texts if text not in picks)
    if not picks:
        raise NotFoundError(f"nothing is a likely match for {unmatched}")
    if unmatched:
        print_lines(f"warning: nothing is a likely match for {unmatched}", stderr=True)
    film = library.supercut([moment for found in picks.values() for moment in found], output)
    if as_json:
        print_json(film)
    else:
        print_lines(
            f"{film.path}: {film.parts} moment{'s' * (film.parts != 1)}, {film.duration:.1f} s"
        )
