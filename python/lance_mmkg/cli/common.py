"""Arguments that the subcommands share."""

from typing import TYPE_CHECKING, Annotated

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


def _language_code(language: str | None) -> str | None:
    from lance_mmkg.models.whisper import language_code

    return language_code(language)


LanguageOption = Annotated[
    str | None,
    typer.Option(
        metavar="CODE",
        callback=_language_code,
        help='The language spoken, such as "fr". By default each voice\'s own is detected.',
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
