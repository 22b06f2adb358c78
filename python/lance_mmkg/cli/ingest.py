"""`mmkg ingest`"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lance_mmkg.cli.common import (
    GraphArgument,
    JsonOption,
    LanguageOption,
    StorageOptions,
    parse_pairs,
)
from lance_mmkg.cli.enricher_flags import SoundModelOption, SpeechModelOption, with_enricher_flags
from lance_mmkg.cli.output import print_error, print_json, print_lines, printable
from lance_mmkg.errors import InvalidInputError, needs_extra

if TYPE_CHECKING:
    from lance_mmkg.ingest.results import IngestResult, Progress


@with_enricher_flags(with_defaults=True)
def ingest(
    graph: GraphArgument,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", readable=False, help="Video, sound, photos or folders."),
    ],
    fps: Annotated[float, typer.Option(help="Frames to keep for each second.")] = 1.0,
    max_clip_seconds: Annotated[float, typer.Option(help="Longer scenes are split.")] = 10.0,
    model: Annotated[
        str | None, typer.Option(help="The open_clip model of a new graph.", show_default=False)
    ] = None,
    speech_model: SpeechModelOption = None,
    sound_model: SoundModelOption = None,
    language: LanguageOption = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep adding what arrives in the folders, until Ctrl-C.")
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help='Spread files over this Ray cluster, or "local".'),
    ] = None,
    ray_cpus: Annotated[float, typer.Option(help="CPUs for each Ray worker.")] = 1,
    ray_gpus: Annotated[float, typer.Option(help="GPUs for each Ray worker.")] = 0,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
    **enrichers: bool,
) -> None:
    """Add media to a graph, which is created if need be."""
    from lance_mmkg.graph import MediaGraph
    from lance_mmkg.ingest import MediaIngestor
    from lance_mmkg.ingest.options import check_sampling

    if watch and ray:
        raise InvalidInputError("--watch and --ray cannot be used together")
    # Both before a graph is created for nothing.
    check_sampling(fps, max_clip_seconds)
    with needs_extra("ingest"):
        import_module("lance_mmkg.ingest.asset")
    ingestor = MediaIngestor(
        MediaGraph.create(
            graph, model=model, exist_ok=True, storage_options=parse_pairs(storage_option)
        ),
        frames_per_second=fps,
        max_clip_seconds=max_clip_seconds,
        speech_model=speech_model,
        sound_model=sound_model,
        language=language,
        **enrichers,
    )
    done = []
    with _progress_bar() as on_progress:
        if ray:
            results = ingestor.ingest_on_ray(
                paths, ray, cpus_per_worker=ray_cpus, gpus_per_worker=ray_gpus
            )
        else:
            run = ingestor.watch if watch else ingestor.ingest_all
            results = run(paths, on_progress=on_progress)
        try:
            for result in results:
                on_progress(None)
                done.append(result)
                _report(result, as_json=as_json, streaming=watch)
        except KeyboardInterrupt:
            if not watch:
                raise
    counts = Counter(result.status for result in done)
    if as_json and not watch:
        print_json(done)
    elif not as_json and len(done) != 1:
        print_lines(
            ", ".join(f"{count} {status}" for status, count in counts.items()) or "no files"
        )
    if counts["failed"]:
        raise typer.Exit(1)


def _report(result: "IngestResult", *, as_json: bool, streaming: bool) -> None:
    for warning in result.warnings:
        print_lines(f"warning: {result.name}: {warning}", stderr=True)
    if result.error:
        print_error(result.error)
    if as_json:
        if streaming:
            print_json(result, indent=None)
    elif not result.error:
        print_lines(f"{result.name}: {_outcome(result)}")


def _outcome(result: "IngestResult") -> str:
    from lance_mmkg.media.subtitles import SUBTITLE_SUFFIXES

    if result.status == "duplicate":
        return "already in the graph"
    if result.status == "skipped":
        if Path(result.name).suffix.lower() in SUBTITLE_SUFFIXES:
            return "subtitles, which are read with the recording of the same name"
        return "skipped, a system's folder or not named as video, sound or a photo"
    if not result.duration:
        return "added, a photo"
    counts = {"clip": result.clips, "frame": result.frames}
    counts |= {"utterance": result.speech_segments, "sound": result.sounds}
    parts = [f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count]
    return ", ".join([f"added {result.duration:.1f} s", *parts])


@contextmanager
def _progress_bar() -> Iterator[Callable[["Progress | None"], None]]:
    """Shows the file in hand on a terminal. None clears it."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )

    def show(progress: "Progress | None") -> None:
        if progress is None:
            if bar.tasks:
                bar.remove_task(bar.task_ids[0])
                bar.stop()
            return
        if not bar.tasks:
            bar.add_task(printable(Path(progress.name).name), total=progress.duration)
            bar.start()
        bar.update(bar.task_ids[0], completed=progress.seconds)

    try:
        yield show
    finally:
        show(None)
