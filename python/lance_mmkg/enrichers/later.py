"""Running enrichers on stored assets."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.enrichers.running import run_enrichers, users_asset_columns
from lance_mmkg.enrichers.stored import StoredAsset, stored_assets
from lance_mmkg.enrichers.writer import AssetWriter
from lance_mmkg.errors import MediaError
from lance_mmkg.knowledge.texts import writable_text_model
from lance_mmkg.store import ASSETS, SEMANTIC_EDGES, TEXT_VECTORS, GraphStore


@dataclass
class EnrichReport:
    """How much was added, and a message for each asset that could not be done in full."""

    speech_segments: int = 0
    captions: int = 0
    entity_links: int = 0
    text_vectors: int = 0
    errors: tuple[str, ...] = ()
    sounds: int = 0
    regions: int = 0


def enrich(
    graph: GraphStore,
    enrichers: Sequence[Enricher],
    video_ids: Sequence[str] | None,
    on_asset: Callable[[str], None] | None,
) -> EnrichReport:
    """Run the enrichers that are due, and embed text that has no vector, an asset a commit."""
    graph.refresh()
    base = graph.snapshot()
    chosen = None if video_ids is None else [base.resolve_asset(id_) for id_ in video_ids]
    embedded = set(base.table(TEXT_VECTORS).to_table(["node_id"])["node_id"].to_pylist())
    report = EnrichReport()
    for asset in stored_assets(base, chosen):
        name = asset.row["name"] if asset.row else asset.id or "nodes without an asset"
        if on_asset:
            on_asset(name)
        links_before = graph.table(SEMANTIC_EDGES).count_rows()
        try:
            rows = _commit(graph, enrichers, asset, embedded)
        except MediaError as error:
            report.errors += (f"{name}: {error}",)
            continue
        report.errors += tuple(f"{name}: {warning}" for warning in rows.warnings)
        report.speech_segments += rows.utterances
        report.sounds += len(rows.segments) - rows.utterances
        report.regions += rows.regions
        report.captions += len(rows.described)
        report.text_vectors += len(rows.to_embed) if rows.transaction.text_model else 0
        report.entity_links += graph.table(SEMANTIC_EDGES).count_rows() - links_before
    return report


def _commit(
    graph: GraphStore, enrichers: Sequence[Enricher], asset: StoredAsset, embedded: set[str]
) -> AssetWriter:
    record = None
    if asset.row and "enrichers" not in users_asset_columns(graph):
        record = asset.row.get("enrichers") or []
    text_model = writable_text_model(graph)
    with closing(asset.spool), graph.transaction(text_model=text_model) as transaction:
        rows = AssetWriter(asset, transaction, enrichers)
        unembedded = (node for node in asset.nodes.values() if node.id not in embedded)
        rows.to_embed = {node.id: node.text for node in unembedded if node.text}
        runs = run_enrichers(enrichers, asset, rows, record)
        rows.finish()
        if record is not None and runs != record:
            transaction.update(ASSETS, [{"id": asset.id, "enrichers": runs}])
    return rows
