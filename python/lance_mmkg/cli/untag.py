"""`mmkg untag`."""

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


def untag(
    graph: GraphArgument,
    name: NameArgument,
    entity_type: Annotated[
        str | None, typer.Option("--type", help="Only the entity of this type.")
    ] = None,
    node: NodeOptions = None,
    video: VideoOption = None,
    start: StartOption = None,
    end: EndOption = None,
    like: LikeOption = None,
    threshold: ThresholdOption = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Take a name off the media that tag would choose."""
    report = open_graph(graph, storage_option).untag(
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
        print_lines(f"{report.name} ({report.type.lower()}) is off {len(report.node_ids)} node(s)")
