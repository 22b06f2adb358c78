"""Arguments and output that the subcommands share."""

import dataclasses
import json
import sys
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lance_mmkg.errors import InvalidInputError

if TYPE_CHECKING:
    from lance_mmkg.graph import MediaGraph

GraphArgument = Annotated[
    str, typer.Argument(metavar="GRAPH", help="The graph's folder or s3:// address.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="KEY=VALUE",
        help="An object store setting, such as endpoint=URL. May be repeated.",
    ),
]


def parse_pairs(pairs: list[str] | None) -> dict[str, str]:
    """Read repeated KEY=VALUE options."""
    parsed = {}
    for position, pair in enumerate(pairs or [], 1):
        key, equals, value = pair.partition("=")
        if not key or not equals:
            # The text is not repeated, since it may be a secret.
            raise InvalidInputError(f"option {position} is not of the form KEY=VALUE")
        parsed[key] = value
    return parsed


def open_graph(
    uri: str, storage_options: list[str] | None, version: int | None = None
) -> "MediaGraph":
    """Open the graph that a command line names."""
    from lance_mmkg.graph import MediaGraph

    return MediaGraph.open(uri, version, storage_options=parse_pairs(storage_options))


def print_json(value: Any) -> None:
    """Print one JSON document."""
    print(json.dumps(value, indent=2, ensure_ascii=False, default=_jsonable))


def print_error(message: str) -> None:
    """Report an expected failure on one line."""
    print("error:", *message.splitlines(), file=sys.stderr)


def _jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.isoformat() if isinstance(value, date) else str(value)
