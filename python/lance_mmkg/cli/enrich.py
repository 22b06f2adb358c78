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
from lance_mmkg.cli.enricher_flags import SoundModelOption, SpeechModelOption, with_enricher_flags
from lance_mmkg.cli.output import print_error, print_json, print_lines, printable


@with_enricher_flags(with_defaults=False)
def enrich(
    graph: GraphArgument,
    video: Annotated[
        list[str] | None,
        typer.Option(metavar="ID_OR_NAME", help="Only this asset. May be repeated."),
    ] = None,
    speech_model: SpeechModelOption = None,
    sound_model: SoundModelOption = None,
    language: LanguageOption = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
    **enrichers: bool,
) -> None:
    """Run enrichers on the stored assets that they have not run on, and index stored text."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        report = open_graph(graph, storage_option).enrich(
            video_ids=video,
            speech_model=speech_model,
            sound_model=sound_model,
            language=language,
            on_asset=lambda name: status.update(Text(printable(name))),
            **enrichers,
        )
    if as_json:
        print_json(report)
    else:
        print_lines(
            f"added {report.speech_segments} speech segment(s), {report.sounds} sound(s), "
            f"{report.captions} caption(s), {report.regions} region(s), "
            f"{report.entity_links} entity link(s) and {report.text_vectors} text vector(s)"
        )
    for error in report.errors:
        print_error(error)
    if report.errors:
        raise typer.Exit(1)
