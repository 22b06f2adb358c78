"""A multimodal knowledge graph in one Lance folder.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lance_mmkg.errors import MmkgError as MmkgError
    from lance_mmkg.errors import QueryError as QueryError
    from lance_mmkg.graph import MediaGraph as MediaGraph
    from lance_mmkg.ingest import MediaIngestor as MediaIngestor
    from lance_mmkg.query import CypherEngine as CypherEngine
    from lance_mmkg.query import CypherQuery as CypherQuery
    from lance_mmkg.query import DirNamespace as DirNamespace
    from lance_mmkg.query import DistanceMetric as DistanceMetric
    from lance_mmkg.query import ExecutionStrategy as ExecutionStrategy
    from lance_mmkg.query import GraphConfig as GraphConfig
    from lance_mmkg.query import GraphConfigBuilder as GraphConfigBuilder
    from lance_mmkg.query import SqlEngine as SqlEngine
    from lance_mmkg.query import SqlQuery as SqlQuery
    from lance_mmkg.query import VectorSearch as VectorSearch
    from lance_mmkg.query import payload_buffers as payload_buffers
    from lance_mmkg.query import resident_bytes as resident_bytes
    from lance_mmkg.query import set_resident_budget as set_resident_budget

_EXPORTS = {
    "CypherEngine": "query",
    "CypherQuery": "query",
    "DirNamespace": "query",
    "DistanceMetric": "query",
    "ExecutionStrategy": "query",
    "GraphConfig": "query",
    "GraphConfigBuilder": "query",
    "MediaGraph": "graph",
    "MediaIngestor": "ingest",
    "MmkgError": "errors",
    "QueryError": "errors",
    "SqlEngine": "query",
    "SqlQuery": "query",
    "VectorSearch": "query",
    "payload_buffers": "query",
    "resident_bytes": "query",
    "set_resident_budget": "query",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("lance-mmkg")
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
