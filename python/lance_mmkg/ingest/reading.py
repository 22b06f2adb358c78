"""Reading one file into a transaction: its own pictures and sound, and then the enrichers."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from lance_mmkg.enrichers import Enricher
from lance_mmkg.enrichers.nodes import Row
from lance_mmkg.enrichers.running import run_enrichers
from lance_mmkg.enrichers.writer import AssetWriter
from lance_mmkg.errors import MediaError
from lance_mmkg.ingest.clips import Frame, cut_clips
from lance_mmkg.ingest.files import MediaFile, file_state
from lance_mmkg.ingest.incoming import IncomingAsset
from lance_mmkg.ingest.interludes import interludes
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.prefetch import prefetched
from lance_mmkg.ingest.progress import Passes
from lance_mmkg.ingest.results import IngestResult, OnProgress
from lance_mmkg.ingest.rows import MediaRows
from lance_mmkg.media.dates import photo_date, recording_date
from lance_mmkg.media.pictures import has_more_pictures, is_still, read_photo
from lance_mmkg.media.sound import SoundReader, read_channels
from lance_mmkg.media.source import Source
from lance_mmkg.store import Transaction

_CLIPS_AHEAD = 3


class FileReader:
    """Writes the nodes and edges of one file."""

    def __init__(
        self,
        file: MediaFile,
        transaction: Transaction,
        embedder: Any,
        options: Options,
        on_progress: OnProgress,
    ) -> None:
        self._file, self._options = file, options
        self._source = source = None if is_still(file.path) else Source(file.path)
        self._asset = IncomingAsset(file, source)
        self._writer = AssetWriter(self._asset, transaction, options.enrichers)
        self._media = MediaRows(self._asset, self._writer, embedder)
        self._slow = [enricher for enricher in options.enrichers if _is_slow(enricher, source)]
        duration = source.stated_duration if source else None
        self._passes = Passes(file.label, duration, len(self._slow) + 1, on_progress)
        self._runs: list[Row] = []

    def read(self) -> tuple[IngestResult, Row]:
        """Give the outcome, and the file's row of `Assets`."""
        file, source, asset, writer = self._file, self._source, self._asset, self._writer
        with closing(asset.spool):
            if source is None:
                kind, duration, losses = "image", 0.0, self._read_photo()
            else:
                kind = "video" if source.has("video") else "audio"
                duration = (self._read_video if kind == "video" else self._read_sound)(source)
                losses = source.losses(duration)
            recorded_at = recording_date(file.path) if source else photo_date(file.path)
            if file_state(file.path) != file.state:
                raise MediaError("it changed while it was being read")
            self._passes.finish(duration)
            writer.finish()
        row = {
            "id": asset.id,
            "name": file.name,
            "content_hash": file.content_hash,
            "duration": duration,
            "kind": kind,
            "source_url": file.url,
            "recorded_at": recorded_at,
            "enrichers": self._runs or None,
        }
        counts = len(asset.clips), len(asset.frames), writer.utterances
        warnings, sounds = (*losses, *writer.warnings), len(writer.segments) - writer.utterances
        return IngestResult(
            file.label, "added", asset.id, duration, *counts, warnings, sounds=sounds
        ), row

    def _read_photo(self) -> list[str]:
        path = self._file.path
        picture, damage = read_photo(path)
        self._media.add_photo(Frame.of(picture))
        self._enrich()
        pages = "only the first of its pictures was kept" if has_more_pictures(path) else None
        return [loss for loss in (damage, pages) if loss]

    def _read_video(self, source: Source) -> float:
        reach, options = self._passes.begin(), self._options
        sampling = options.frames_per_second, options.max_clip_seconds
        clips = cut_clips(source, *sampling, keep_channels=options.keeps_channels)
        # The next clips are decoded and encoded while the model works on this one.
        with prefetched(clips, _CLIPS_AHEAD) as ready:
            for clip in ready:
                self._media.add_clip(clip)
                reach(clip.end)
        self._enrich()
        return self._asset.duration

    def _read_sound(self, source: Source) -> float:
        self._enrich()
        reach, sound = self._passes.begin(), SoundReader(read_channels(source))
        # A voice from one channel leaves the other channels' sound still to be kept.
        mixed = (node for node in self._asset.speech if node.id not in self._writer.own_channel)
        spoken = [(node.start, node.end) for node in mixed]
        for start, end, wav in interludes(
            spoken, sound, keep_channels=self._options.keeps_channels
        ):
            self._media.add_interlude(start, end, wav)
            reach(end)
        return sound.seconds_decoded

    def _enrich(self) -> None:
        def in_turn() -> Iterator[Enricher]:
            for enricher in self._options.enrichers:
                is_slow = enricher in self._slow
                self._asset.on_progress = self._passes.begin() if is_slow else self._passes.stay
                yield enricher

        self._runs = run_enrichers(in_turn(), self._asset, self._writer, [])


def _is_slow(enricher: Enricher, source: Source | None) -> bool:
    """Whether it has a share of the progress: it has a model, and the file has work for it."""
    if enricher.reads in ("frames", "clips"):
        return (source is None or source.has("video")) and enricher.model is not None
    return source is not None and source.has("audio") and enricher.model is not None
