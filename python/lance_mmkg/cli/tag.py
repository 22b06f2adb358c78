"""`mmkg tag`."""

from pathlib import Path
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines


def tag(
    graph: GraphArgument,
    name: Annotated[str, typer.Argument(help='What to call it, such as "CEO".')],
    entity_type: Annotated[
        str, typer.Option("--type", help="person, object or location.")
    ] = "person",
    node: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A node to tag. May be repeated.")
    ] = None,
    video: Annotated[
        str | None, typer.Option(metavar="ID_OR_NAME", help="Tag this video, or a range of it.")
    ] = None,
    start: Annotated[float | None, typer.Option(help="The range's start, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(help="The range's end, in seconds.")] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Tag the frames that look like this.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The least cosine to --like.", show_default="0.8")
    ] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Name a person, object or place on nodes, on a time range, or by an example picture."""
    report = open_graph(graph, storage_option).tag(
        name,
        entity_type,
        node_ids=node,
        video_id=video,
        start=start,
        end=end,
        like=like,
        threshold=threshold,
    )
    if as_json:
        print_json(report)
    else:
        print_lines(f"{report.name} ({report.type.lower()}) is on {len(report.node_ids)} node(s)")
