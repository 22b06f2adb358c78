"""`mmkg people`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def people(
    graph: GraphArgument,
    name: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="PERSON NAME", help="First name a person, given by id or name."),
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """List the people who are seen or heard, and for how long."""
    library = open_graph(graph, storage_option)
    if name:
        library.name_person(*name)
    found = library.people()
    if as_json:
        print_json(found)
    elif not found:
        print_lines("nobody is known yet; `mmkg enrich --people` finds faces and voices")
    else:
        rows = [
            (_clock(p.seconds_seen), _clock(p.seconds_heard), len(p.assets), p.name) for p in found
        ]
        heading = ("seen", "heard", "files", "name")
        print_lines(*("{:>8}  {:>8}  {:>5}  {}".format(*row) for row in (heading, *rows)))


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
