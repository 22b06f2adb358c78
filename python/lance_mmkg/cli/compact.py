"""`mmkg compact`."""

import re
from datetime import timedelta
from typing import Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines
from lance_mmkg.errors import InvalidInputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def compact(
    graph: GraphArgument,
    keep: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="How long a replaced version stays readable: 30m, 12h, 7d, or 0 for not at all.",
        ),
    ] = "7d",
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Merge small files, refresh the index and retire old versions, freeing removed payloads."""
    from rich.filesize import decimal

    report = open_graph(graph, storage_option).compact(_duration(keep))
    if as_json:
        print_json(report)
        return
    size = decimal(abs(report.bytes_freed))
    space = (
        f"freed {size}" if report.bytes_freed >= 0 else f"grew {size} until more versions retire"
    )
    print_lines(
        f"version {report.version}: {report.fragments_before:,} fragments are now "
        f"{report.fragments_after:,}; versions retired: {report.versions_retired:,}; {space}"
    )


def _duration(text: str) -> timedelta:
    text = text.strip().lower()
    if text == "0":
        return timedelta(0)
    if match := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", text):
        return timedelta(**{_UNITS[match[2]]: float(match[1])})
    raise InvalidInputError(f"--keep takes 0, or a number with s, m, h, d or w, not {text!r}")
