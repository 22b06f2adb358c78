"""A description of one version."""

from collections import Counter
from typing import Any

import pyarrow.compute as pc

from lance_mmkg.query.media_types import REGION_TYPES
from lance_mmkg.store.schema import ASSETS, TABLES
from lance_mmkg.store.snapshot import Snapshot


def describe(base: Snapshot) -> dict[str, Any]:
    record = base.record
    assets = base.table(ASSETS).to_table(["id", "name", "kind", "duration", "content_hash"])
    return {
        "uri": base.location.uri,
        "version": base.version,
        "oldest_version": base.oldest_version(),
        "format_version": record.format_version,
        "embedding_model": record.embedding_model,
        "embedding_dim": record.embedding_dim,
        "text_model": record.text_model,
        "indexed": record.index is not None,
        "size_bytes": stored_bytes(base),
        "version_bytes": sum(
            int(base.table(name).get_version()["metadata"]["total_files_size"]) for name in TABLES
        ),
        "tables": {name: base.table(name).count_rows() for name in TABLES},
        "types": {name: _count_types(base, name) for name in TABLES if record.types.of_table(name)},
        "declared_types": {
            "entities": list(record.entity_types),
            "edges": {name: ends for name, *ends in record.edge_types},
        },
        "assets": assets.to_pylist(),
    }


def stored_bytes(base: Snapshot) -> int:
    """The size of every file of every version."""
    datasets = (base.records, *base.tables(TABLES).values())
    return sum(pc.sum(d.all_files().read_all()["size_bytes"]).as_py() for d in datasets)


def _count_types(base: Snapshot, name: str) -> dict[str, int]:
    # Most graphs have no regions, which are then not listed.
    usual = [kind for kind in base.record.types.of_table(name) if kind not in REGION_TYPES]
    counts = Counter(dict.fromkeys(usual, 0))
    for batch in base.table(name).to_batches(["type"]):
        for entry in pc.value_counts(batch["type"]).to_pylist():
            counts[entry["values"]] += entry["counts"]
    return dict(counts)
