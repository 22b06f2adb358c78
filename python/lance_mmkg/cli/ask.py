"""`mmkg ask`."""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines
from lance_mmkg.cli.search import VideosOption, print_moments


def ask(
    graph: GraphArgument,
    question: Annotated[str, typer.Argument(help="A question about the library.")],
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue, or start, this conversation.")
    ] = None,
    video: VideosOption = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for supercuts.")] = Path(),
    context: Annotated[
        str | None, typer.Option(metavar="URI", help="Save the turn in this lance-context store.")
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Answer a question from the library, with the chat model that LLM_PROVIDER names."""
    from lance_mmkg.context import open_context, save_turn

    library = open_graph(graph, storage_option)
    memory = None if context is None else open_context(context, library.storage_options)
    answer = library.ask(question, session, video, out=out)
    if as_json:
        print_json(answer)
    else:
        print_lines(*answer.answer.splitlines())
        if answer.sources:
            print_lines("")
            print_moments(answer.sources)
        for film in answer.films:
            print_lines(f"Wrote {film.path}")
        print_lines(f"To follow up, add --session {answer.session_id}", stderr=True)
    if memory is not None:
        save_turn(memory, question, answer)
