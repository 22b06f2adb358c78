"""The graph's tables on disk or in object storage, written one atomic commit at a time."""

from lance_mmkg.store.additions import DuplicateAssetError
from lance_mmkg.store.check import CheckReport, Loss
from lance_mmkg.store.checksums import DamageError
from lance_mmkg.store.compaction import CompactReport
from lance_mmkg.store.graph_store import GraphStore
from lance_mmkg.store.history import DamagedRecordError
from lance_mmkg.store.schema import (
    ASSETS,
    ENTITIES,
    MEDIA,
    SEMANTIC_EDGES,
    TEMPORAL_EDGES,
    TEXT_VECTORS,
)
from lance_mmkg.store.snapshot import VersionRetiredError
from lance_mmkg.store.staged import Staged
from lance_mmkg.store.transaction import Transaction

__all__ = [
    "ASSETS",
    "ENTITIES",
    "MEDIA",
    "SEMANTIC_EDGES",
    "TEMPORAL_EDGES",
    "TEXT_VECTORS",
    "CheckReport",
    "CompactReport",
    "DamageError",
    "DamagedRecordError",
    "DuplicateAssetError",
    "GraphStore",
    "Loss",
    "Staged",
    "Transaction",
    "VersionRetiredError",
]
