"""One file's whole path, from its bytes to its commit."""

import heapq
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from lance_mmkg.errors import MediaError, ModelError
from lance_mmkg.ingest.clips import Clip, Frame, cut_clips
from lance_mmkg.ingest.files import MediaFile, file_state
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.prefetch import prefetched
from lance_mmkg.ingest.results import IngestResult, OnProgress, Progress
from lance_mmkg.ingest.rows import AssetRows
from lance_mmkg.ingest.sounds import speech_in, with_interludes
from lance_mmkg.knowledge.speech import Utterance
from lance_mmkg.knowledge.texts import sentence_model_of
from lance_mmkg.media.pictures import has_more_pictures, is_still, read_photo
from lance_mmkg.media.sound import SoundReader, read_channels
from lance_mmkg.media.source import Source
from lance_mmkg.models import picture_model
from lance_mmkg.store import DuplicateAssetError, GraphStore, Staged, Transaction

_ASSET_IDS = uuid.UUID("b0c6a1de-3f52-4e8b-8d07-6a9e52c4f1b3")
_CLIPS_AHEAD = 3


def add_asset(
    graph: GraphStore, file: MediaFile, options: Options, on_progress: OnProgress | None
) -> IngestResult:
    """Write a file's rows and commit them."""
    try:
        with _transaction(graph, file, options) as (transaction, embedder):
            return _write(file, transaction, embedder, options, on_progress or (lambda _: None))
    except DuplicateAssetError as duplicate:
        return IngestResult(file.label, "duplicate", duplicate.asset_id)


def stage_asset(
    graph: GraphStore, file: MediaFile, options: Options
) -> tuple[IngestResult, Staged | None]:
    """Write a file's rows for another process to commit. A duplicate has none."""
    try:
        with _transaction(graph, file, options) as (transaction, embedder):
            result = _write(file, transaction, embedder, options, lambda _: None)
            return result, transaction.stage()
    except DuplicateAssetError as duplicate:
        return IngestResult(file.label, "duplicate", duplicate.asset_id), None


def commit_asset(graph: GraphStore, result: IngestResult, staged: Staged | None) -> IngestResult:
    """Publish what `stage_asset` wrote, unless the content has been added since."""
    try:
        if staged is not None:
            graph.commit(staged)
    except DuplicateAssetError as duplicate:
        return IngestResult(result.name, "duplicate", duplicate.asset_id)
    return result


@contextmanager
def _transaction(
    graph: GraphStore, file: MediaFile, options: Options
) -> Iterator[tuple[Transaction, Any]]:
    """A transaction and the graph's embedder. Stored content is refused before any work."""
    graph.refresh()
    if stored := graph.find_asset(file.content_hash):
        duplicate = DuplicateAssetError(file.label)
        duplicate.asset_id = stored
        raise duplicate
    embedder = graph.embedder or picture_model()
    if embedder.dim != graph.embedding_dim:
        raise ModelError(
            f"this graph holds vectors of {graph.embedding_dim} dimensions, and {embedder.name} "
            f"makes {embedder.dim}; create a graph with the model that you want"
        )
    text_model = sentence_model_of(graph).name if options.speech or options.captions else None
    with graph.transaction(model=embedder.name, text_model=text_model) as transaction:
        yield transaction, embedder


def _write(
    file: MediaFile,
    transaction: Transaction,
    embedder: Any,
    options: Options,
    on_progress: OnProgress,
) -> IngestResult:
    asset_id = str(uuid.uuid5(_ASSET_IDS, file.content_hash))
    rows = AssetRows(transaction, embedder, options, asset_id, file.url)
    try:
        if is_still(file.path):
            kind, duration, losses = "image", 0.0, _add_photo(file, rows, on_progress)
        else:
            source = Source(file.path)
            kind = "video" if source.has("video") else "audio"
            duration = _add_recording(file, source, rows, options, on_progress)
            losses = source.losses(duration)
        if file_state(file.path) != file.state:
            raise MediaError("it changed while it was being read")
    except (MediaError, FileNotFoundError) as error:
        raise MediaError(f"{file.label}: {getattr(error, 'strerror', error)}") from error
    rows.finish()
    asset = {"id": asset_id, "name": file.name, "content_hash": file.content_hash}
    transaction.append(
        assets=[asset | {"duration": duration, "kind": kind, "source_url": file.url}]
    )
    counts = len(rows.clips), rows.frame_count, len(rows.speech)
    warnings = (*losses, *rows.captioner.losses())
    return IngestResult(file.label, "added", asset_id, duration, *counts, warnings)


def _add_photo(file: MediaFile, rows: AssetRows, on_progress: OnProgress) -> list[str]:
    on_progress(Progress(file.label, 0.0, None))
    picture, damage = read_photo(file.path)
    rows.add_photo(Frame.of(picture))
    pages = "only the first of its pictures was kept" if has_more_pictures(file.path) else None
    return [loss for loss in (damage, pages) if loss]


def _add_recording(
    file: MediaFile, source: Source, rows: AssetRows, options: Options, on_progress: OnProgress
) -> float:
    """Add clips and sound in time order, and give the length."""
    on_progress(Progress(file.label, 0.0, source.stated_duration))
    # What is not transcribed now must be there for `enrich`, and a mix may drown it.
    speech, keep_channels = speech_in(source, options), not options.speech

    def add(parts: Iterable[Clip | Utterance]) -> None:
        reached = 0.0
        for part in parts:
            if isinstance(part, Clip):
                rows.add_clip(part)
            else:
                rows.add_sound(part)
            reached = max(reached, part.end)
            on_progress(Progress(file.label, reached, source.stated_duration))

    if not source.has("video"):
        sound = SoundReader(read_channels(source))
        add(with_interludes(speech, sound, keep_channels=keep_channels))
        return sound.seconds_decoded
    clips = cut_clips(
        source, options.frames_per_second, options.max_clip_seconds, keep_channels=keep_channels
    )
    # The next clips are decoded and encoded while the models work on this one.
    with prefetched(clips, _CLIPS_AHEAD) as ready:
        add(heapq.merge(ready, speech, key=attrgetter("start")))
    return rows.clips[-1].end
