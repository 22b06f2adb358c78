"""Running enrichers on an asset, and the record in `Assets.enrichers` of those that have run."""

import hashlib
from collections.abc import Iterable

from lance_mmkg.enrichers.asset import Asset, Node
from lance_mmkg.enrichers.nodes import Row
from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.enrichers.writer import AssetWriter
from lance_mmkg.store import ASSETS, GraphStore
from lance_mmkg.store.schema import own_columns

# Format 1 kept no record, but ran each of these on a whole asset in one commit.
_KNOWN_BY_THEIR_EDGES = ("objects", "names")


def run_enrichers(
    enrichers: Iterable[Enricher], asset: Asset, rows: AssetWriter, record: list[Row] | None
) -> list[Row]:
    """Run those that are due, and give the new record. `record` is None if none can be kept."""
    runs = {run["name"]: run for run in record or ()}
    for enricher in enrichers:
        nodes = _nodes_read(enricher, asset)
        if not (asset.recordings if enricher.reads == "sound" else nodes):
            continue
        if enricher.name in runs:
            has_run = runs[enricher.name]["inputs"] == _digest(nodes)
        else:
            is_known = record is not None and enricher.name in _KNOWN_BY_THEIR_EDGES
            has_run = is_known and any(enricher.model in node.origins for node in nodes)
        if has_run or not enricher.is_needed(asset):
            continue
        rows.enricher, warnings = enricher, len(rows.warnings)
        enricher.enrich(asset, rows)
        if len(rows.warnings) == warnings:
            # It may have cut up the segments that it read.
            inputs = _digest(_nodes_read(enricher, asset))
            runs[enricher.name] = {"name": enricher.name, "model": enricher.model, "inputs": inputs}
    return list(runs.values())


def users_asset_columns(graph: GraphStore) -> set[str]:
    """In format 1, a column of the user's own could take a name that is now built in."""
    return {name.lower() for name in own_columns(ASSETS, graph.table(ASSETS).schema)}


def _nodes_read(enricher: Enricher, asset: Asset) -> list[Node]:
    # A sound file's segments do not count, since enrichers add to them.
    return asset.clips if enricher.reads == "sound" else getattr(asset, enricher.reads)


def _digest(nodes: list[Node]) -> str:
    keys = sorted((node.id, node.text if node.type == "AUDIO_SEGMENT" else "") for node in nodes)
    return hashlib.sha256(ascii(keys).encode()).hexdigest()[:16]
