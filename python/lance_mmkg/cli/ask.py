"""`mmkg ask`."""

import sys
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph, print_json
from lance_mmkg.cli.search import VideosOption, print_moments


def ask(
    graph: GraphArgument,
    question: Annotated[str, typer.Argument(help="A question about the library.")],
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue, or start, this conversation.")
    ] = None,
    video: VideosOption = None,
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
    answer = library.ask(question, session, video)
    if as_json:
        print_json(answer)
    else:
        print(answer.answer)
        if answer.sources:
            print()
            print_moments(answer.sources)
        print(f"To follow up, add --session {answer.session_id}", file=sys.stderr)
    if memory is not None:
        save_turn(memory, question, answer)
