"""`mmkg enrich`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import (
    GraphArgument,
    JsonOption,
    LanguageOption,
    StorageOptions,
    open_graph,
)
from lance_mmkg.cli.output import print_error, print_json, print_lines, printable


def enrich(
    graph: GraphArgument,
    speech: Annotated[bool, typer.Option("--speech", help="Transcribe speech.")] = False,
    captions: Annotated[
        bool, typer.Option("--captions", help="Describe each scene, with LLM_PROVIDER's model.")
    ] = False,
    entities: Annotated[
        bool, typer.Option("--entities", help="Link the people, objects and places seen or named.")
    ] = False,
    video: Annotated[
        list[str] | None,
        typer.Option(metavar="ID_OR_NAME", help="Only this asset. May be repeated."),
    ] = None,
    speech_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A Whisper model's name or folder.")
    ] = None,
    language: LanguageOption = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Add missing speech, captions or entities from stored payloads, and index stored text."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        report = open_graph(graph, storage_option).enrich(
            speech=speech,
            captions=captions,
            entities=entities,
            video_ids=video,
            speech_model=speech_model,
            language=language,
            on_asset=lambda name: status.update(Text(printable(name))),
        )
    if as_json:
        print_json(report)
    else:
        print_lines(
            f"added {report.speech_segments} speech segment(s), {report.captions} caption(s), "
            f"{report.entity_links} entity link(s) and {report.text_vectors} text vector(s)"
        )
    for error in report.errors:
        print_error(error)
    if report.errors:
        raise typer.Exit(1)
