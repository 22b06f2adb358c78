"""`MediaIngestor`: files in, one commit each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from lance_mmkg.enrichers.registry import choose
from lance_mmkg.errors import MediaError, NotFoundError, needs_extra
from lance_mmkg.ingest.files import MediaFile, Paths, as_paths, failure, find_media
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.results import IngestResult, OnProgress
from lance_mmkg.ingest.watch import SETTLE_SECONDS, finished_files, has_grown
from lance_mmkg.store import GraphStore


class MediaIngestor:
    """Adds video, sound and photos to a graph. Each file is one commit: all of it, or nothing.

    A video becomes clips of at most `max_clip_seconds`, cut at its scenes, and `frames_per_second`
    frames, at least one for each clip. Pictures are embedded by the graph's model.

    `enrichers` turns each on or off by name. `subtitles`, `speech` and `sounds` are on by default,
    and `captions`, `entities`, `people`, `ocr` and those that you register are off. Speech is
    written in each voice's own language, unless `language` gives a code such as "fr". Models load
    when they are needed.
    """

    def __init__(
        self,
        graph: GraphStore,
        *,
        frames_per_second: float = 1.0,
        max_clip_seconds: float = 10.0,
        speech_model: str | None = None,
        sound_model: str | None = None,
        language: str | None = None,
        **enrichers: bool,
    ) -> None:
        self.graph = graph
        chosen = choose(enrichers, speech_model, sound_model, language, with_defaults=True)
        self.options = Options(frames_per_second, max_clip_seconds, chosen)

    def ingest(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> IngestResult:
        """Add one file, unless the graph holds the same content.

        `name` stands in for the path of a file that has no lasting one, such as an upload. A file
        that cannot be read raises `MediaError`. An exception from `on_progress` cancels the file.
        """
        return self._add(MediaFile.read(Path(path), name), on_progress)

    def ingest_all(
        self, paths: Paths, *, on_progress: OnProgress | None = None
    ) -> Iterator[IngestResult]:
        """Add files and folders as the results are iterated. A bad file does not stop the rest."""
        for found in find_media(as_paths(paths), self.graph.uri):
            if isinstance(found, IngestResult):
                yield found
                continue
            try:
                yield self.ingest(found, on_progress=on_progress)
            except MediaError as error:
                yield failure(found, error)

    def watch(
        self,
        folders: Paths,
        *,
        settle_seconds: float = SETTLE_SECONDS,
        stop: Event | None = None,
        on_progress: OnProgress | None = None,
    ) -> Iterator[IngestResult]:
        """Add the media in folders, and then each file that arrives, until `stop` is set.

        A file is taken once no program is writing it and it has not changed for `settle_seconds`.
        If a copy only paused and then goes on, the whole file replaces the part.
        """
        added: dict[Path, tuple[MediaFile, str]] = {}
        for found in finished_files(as_paths(folders), self.graph.uri, settle_seconds, stop):
            if isinstance(found, IngestResult):
                yield found
                continue
            try:
                file = MediaFile.read(found)
                result = self._add(file, on_progress)
            except MediaError as error:
                yield failure(found, error)
                continue
            part, part_id = added.pop(found, (None, ""))
            if part and has_grown(part):
                with suppress(NotFoundError):
                    self.graph.remove(part_id)
            if result.status == "added" and result.asset_id:
                added[found] = file, result.asset_id
            yield result

    def ingest_on_ray(
        self,
        paths: Paths,
        address: str = "local",
        *,
        cpus_per_worker: float = 1,
        gpus_per_worker: float = 0,
    ) -> Iterator[IngestResult]:
        """As `ingest_all`, with the files spread over the Ray cluster at `address`.

        "local" starts a cluster on this machine's loopback for the call. If this process is
        connected to a cluster already, that one is used. Every worker must see the files and the
        graph at the same paths.
        """
        with needs_extra("ray"):
            from lance_mmkg.ingest.cluster import ingest_on_cluster
        found = find_media(as_paths(paths), self.graph.uri)
        resources = {"num_cpus": cpus_per_worker, "num_gpus": gpus_per_worker}
        return ingest_on_cluster(self.graph, found, self.options, address, resources)

    def _add(self, file: MediaFile, on_progress: OnProgress | None) -> IngestResult:
        with needs_extra("ingest"):
            from lance_mmkg.ingest.asset import add_asset
        return add_asset(self.graph, file, self.options, on_progress)
