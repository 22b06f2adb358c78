"""`mmkg check`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.output import print_json, print_lines

if TYPE_CHECKING:
    from lance_mmkg.store import CheckReport


def check(
    graph: GraphArgument,
    decode: Annotated[bool, typer.Option("--decode", help="Also decode every payload.")] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Make a damaged graph whole, and say what was lost.")
    ] = False,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Verify every file, id and edge. The exit status is 1 if anything is left wrong."""
    from lance_mmkg.store import DamagedRecordError

    try:
        library = open_graph(graph, storage_option)
    except DamagedRecordError as error:
        if not repair or error.earlier_version is None:
            raise
        library = open_graph(graph, storage_option, error.earlier_version)
    report = library.check(decode=decode, repair=repair)
    if as_json:
        print_json(report)
    else:
        print_lines(*_lines(report))
    if not report.ok:
        raise typer.Exit(1)


def _lines(report: "CheckReport") -> Iterator[str]:
    yield from (f"repaired: {problem}" for problem in report.repaired)
    for loss in report.lost:
        yield loss.description
        yield from (f"  {id_}" for id_ in loss.ids)
    for id_, name in report.incomplete_assets.items():
        yield f"{name} ({id_}) is incomplete; to have it whole, remove it and ingest it again"
    if report.repaired and not report.lost:
        yield "nothing was lost"
    yield from report.problems
    verdict = "ok" if report.ok else f"problems: {len(report.problems):,}"
    read = f"{sum(report.rows.values()):,} rows and {report.payloads:,} payloads"
    yield f"version {report.version}: read {read}; {verdict}"
