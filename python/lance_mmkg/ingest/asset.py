"""One file's whole path, from its bytes to its commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lance_mmkg.enrichers.running import users_asset_columns
from lance_mmkg.errors import MediaError, ModelError
from lance_mmkg.ingest.files import MediaFile
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.reading import FileReader
from lance_mmkg.ingest.results import IngestResult, OnProgress
from lance_mmkg.knowledge.texts import writable_text_model
from lance_mmkg.models import picture_model
from lance_mmkg.store import DuplicateAssetError, GraphStore, Staged, Transaction


def add_asset(
    graph: GraphStore, file: MediaFile, options: Options, on_progress: OnProgress | None
) -> IngestResult:
    """Write a file's rows and commit them."""
    try:
        with _transaction(graph, file) as (transaction, embedder):
            return _write(
                graph, file, transaction, embedder, options, on_progress or (lambda _: None)
            )
    except DuplicateAssetError as duplicate:
        return IngestResult(file.label, "duplicate", duplicate.asset_id)


def stage_asset(
    graph: GraphStore, file: MediaFile, options: Options
) -> tuple[IngestResult, Staged | None]:
    """Write a file's rows for another process to commit. A duplicate has none."""
    try:
        with _transaction(graph, file) as (transaction, embedder):
            result = _write(graph, file, transaction, embedder, options, lambda _: None)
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
def _transaction(graph: GraphStore, file: MediaFile) -> Iterator[tuple[Transaction, Any]]:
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
    text_model = writable_text_model(graph)
    with graph.transaction(model=embedder.name, text_model=text_model) as transaction:
        yield transaction, embedder


def _write(
    graph: GraphStore,
    file: MediaFile,
    transaction: Transaction,
    embedder: Any,
    options: Options,
    on_progress: OnProgress,
) -> IngestResult:
    try:
        result, row = FileReader(file, transaction, embedder, options, on_progress).read()
    except (MediaError, FileNotFoundError) as error:
        raise MediaError(f"{file.label}: {getattr(error, 'strerror', error)}") from error
    own = users_asset_columns(graph)
    transaction.append(assets=[{name: row[name] for name in row if name not in own}])
    return result
