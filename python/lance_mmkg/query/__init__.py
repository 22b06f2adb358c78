"""Cypher over Arrow and Lance tables: lance-graph's Python API, extended."""

from lance_mmkg.query.budget import resident_bytes, set_resident_budget
from lance_mmkg.query.config import GraphConfig, GraphConfigBuilder
from lance_mmkg.query.cypher_query import CypherQuery, ExecutionStrategy
from lance_mmkg.query.engine import CypherEngine, Embedder, QueryOptions
from lance_mmkg.query.media import media_engine
from lance_mmkg.query.namespace import DirNamespace
from lance_mmkg.query.results import payload_buffers
from lance_mmkg.query.sql_query import SqlEngine, SqlQuery
from lance_mmkg.query.vector_search import DistanceMetric, VectorSearch

__all__ = [
    "CypherEngine",
    "CypherQuery",
    "DirNamespace",
    "DistanceMetric",
    "Embedder",
    "ExecutionStrategy",
    "GraphConfig",
    "GraphConfigBuilder",
    "QueryOptions",
    "SqlEngine",
    "SqlQuery",
    "VectorSearch",
    "media_engine",
    "payload_buffers",
    "resident_bytes",
    "set_resident_budget",
]
