"""`mmkg tag`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.editing import (
    EndOption,
    LikeOption,
    NameArgument,
    NodeOptions,
    StartOption,
    ThresholdOption,
    VideoOption,
)
from lance_mmkg.cli.output import print_json, print_lines


def tag(
    graph: GraphArgument,
    name: NameArgument,
    entity_type: Annotated[
        str, typer.Option("--type", help="person, object, location, sound or a declared type.")
    ] = "person",
    node: NodeOptions = None,
    video: VideoOption = None,
    start: StartOption = None,
    end: EndOption = None,
    like: LikeOption = None,
    threshold: ThresholdOption = None,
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
