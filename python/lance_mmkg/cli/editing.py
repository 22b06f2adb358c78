"""What the subcommands that edit a graph share."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lance_mmkg.cli.common import parse_pairs

if TYPE_CHECKING:
    from lance_mmkg.graph import MediaGraph

TableArgument = Annotated[
    str, typer.Argument(help="MediaNodes, Entities, Assets, SemanticEdges or TemporalEdges.")
]
SourceArgument = Annotated[str, typer.Argument(help="The id of the edge's source.")]
TypeArgument = Annotated[str, typer.Argument(metavar="TYPE", help="The edge's type.")]
TargetArgument = Annotated[str, typer.Argument(help="The id of the edge's target.")]
SetOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="COLUMN=VALUE",
        help="A value: text for a column of text, and otherwise JSON. May be repeated.",
    ),
]

NameArgument = Annotated[str, typer.Argument(help='The entity\'s name, such as "CEO".')]
NodeOptions = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Choose a node. May be repeated.")
]
VideoOption = Annotated[
    str | None, typer.Option(metavar="ID_OR_NAME", help="Choose this video, or a range of it.")
]
StartOption = Annotated[float | None, typer.Option(help="The range's start, in seconds.")]
EndOption = Annotated[float | None, typer.Option(help="The range's end, in seconds.")]
LikeOption = Annotated[
    Path | None,
    typer.Option(
        metavar="PICTURE", help="Choose the frames with this person's face, or that look like this."
    ),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(help="The least cosine to --like.", show_default="0.8, or 0.42 for a face"),
]


def parse_values(graph: "MediaGraph", table: str, pairs: list[str] | None) -> dict[str, Any]:
    """Read `--set` options, so that `name=1984` stays text and `rating=5` is a number."""
    from lance_mmkg.tabular.casts import is_text

    values: dict[str, Any] = dict(parse_pairs(pairs))
    for field in graph.table(table).schema:
        kind = field.type.value_type if hasattr(field.type, "index_type") else field.type
        if field.name in values and not is_text(kind):
            # What is not JSON may still be a time or a date.
            with suppress(ValueError):
                values[field.name] = json.loads(values[field.name])
    return values
