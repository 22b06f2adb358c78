"""`mmkg query`: run Cypher on a graph."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph, parse_pairs
from lance_mmkg.cli.output import print_json, print_lines, printable
from lance_mmkg.errors import QueryError

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN_LIST_ITEMS = 8


def query(
    graph: GraphArgument,
    cypher: Annotated[str, typer.Argument(metavar="CYPHER", help="The query.")],
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="A value for $KEY: JSON if it parses, else text; @FILE gives a file's bytes.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the returned payloads in this folder.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Print the plan instead.")] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Print the plan, with each step's rows and time.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Give up after these seconds.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="Read this past version.")] = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Run a Cypher query and print its rows, with sizes in place of payloads."""
    from lance_mmkg.query.results import to_json_rows

    parameters = {key: _parameter(value) for key, value in parse_pairs(param).items()}
    library = open_graph(graph, storage_option, version)
    try:
        if explain or profile:
            describe_plan = (
                partial(library.profile, timeout=timeout) if profile else library.explain
            )
            plan = describe_plan(cypher, parameters)
            return print_json({"plan": plan}) if as_json else print_lines(*plan.splitlines())
        table = library.query(cypher, parameters, timeout=timeout)
    except QueryError as error:
        # A caret under the query means nothing on one line; the first gives the position.
        raise QueryError(str(error).splitlines()[0]) from error

    files = _free_names(out) if out else None

    def describe(payload: "pa.Buffer") -> _Payload:
        if files is None:
            return _Payload(bytes=payload.size)
        return _Payload(bytes=payload.size, path=str(_save(payload, next(files))))

    rows = to_json_rows(table, describe)
    if as_json:
        print_json(rows)
    else:
        _print_table(table.column_names, rows)


class _Payload(dict[str, Any]):
    """A payload's size and the file it was saved in; a type of its own, unlike a query's maps."""


def _parameter(text: str) -> Any:
    if text.startswith("@"):
        return Path(text[1:]).expanduser().read_bytes()
    try:
        # JSON has no NaN or Infinity, so those words stay text.
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _free_names(folder: Path) -> Iterator[Path]:
    """File names that sort in the order of the result, after any that an earlier run left."""
    folder.mkdir(parents=True, exist_ok=True)
    number = max((int(file.stem) for file in folder.iterdir() if file.stem.isdecimal()), default=0)
    while True:
        number += 1
        yield folder / f"{number:06}"


def _save(payload: "pa.Buffer", stem: Path) -> Path:
    import filetype

    from lance_mmkg.query.results import SIGNATURE_BYTES

    extension = filetype.guess_extension(bytes(payload[:SIGNATURE_BYTES])) or "bin"
    path = stem.with_suffix(f".{extension}")
    with path.open("xb") as file:
        file.write(payload)
    return path


def _print_table(names: list[str], rows: list[dict[str, Any]]) -> None:
    from rich.cells import cell_len, set_cell_size

    lines = [[_show(value) for value in row] for row in [names, *map(dict.values, rows)]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print_lines(*("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines))
    print_lines(f"({len(rows)} row{'' if len(rows) == 1 else 's'})")


def _show(value: Any) -> str:
    from rich.filesize import decimal

    if isinstance(value, _Payload):
        return f"<{decimal(value['bytes'])}> {value.get('path', '')}".rstrip()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_show(key)}: {_show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        if len(value) > _SHOWN_LIST_ITEMS and isinstance(value[0], float):
            return f"<{len(value)} floats>"
        return "[" + ", ".join(map(_show, value)) + "]"
    if isinstance(value, str):
        return printable(value)
    return f"{value:.7g}" if isinstance(value, float) else json.dumps(value)
