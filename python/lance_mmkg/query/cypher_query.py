"""One query, built up and then run on any tables."""

import copy
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Protocol, Self, Unpack

import pyarrow as pa

from lance_mmkg import _native
from lance_mmkg.errors import QueryError
from lance_mmkg.query.config import GraphConfig
from lance_mmkg.query.engine import CypherEngine, Embedder, QueryOptions
from lance_mmkg.query.namespace import DirNamespace
from lance_mmkg.query.tables import Borrowed, owned
from lance_mmkg.query.vector_search import VectorSearch
from lance_mmkg.tabular import copied


class _HasEngine(Protocol):
    @property
    def engine(self) -> CypherEngine: ...


Datasets = Mapping[str, Any] | _HasEngine
"""Tables by label and edge type, or a `MediaGraph`."""


class ExecutionStrategy(Enum):
    """lance-graph's choice of executor. As there, only `DataFusion` runs."""

    DataFusion = "datafusion"
    LanceNative = "lance-native"


class CypherQuery:
    """A parsed query with its configuration and parameters. Each `with_` method returns a copy.

    Raises `QueryError`, with a line and column, if the text is not valid.
    """

    def __init__(self, query_text: str) -> None:
        self._text = query_text
        self._parsed = _native.Parsed(query_text)
        self._config: GraphConfig | None = None
        self._parameters: dict[str, Any] = {}
        self._embedder: Embedder | None = None

    def with_config(self, config: GraphConfig) -> Self:
        """Say which tables are nodes and which are edges. A `MediaGraph` needs none."""
        query = copy.copy(self)
        query._config = config
        return query

    def with_parameter(self, key: str, value: Any) -> Self:
        """Give `$key` a value: a scalar, text, bytes, a time, a list, a dict or an array."""
        query = copy.copy(self)
        query._parameters = {**self._parameters, key: copied(value)}
        return query

    def with_embedder(self, embedder: Embedder) -> Self:
        """Give the model that embeds text and pictures for `visual_similarity`."""
        query = copy.copy(self)
        query._embedder = embedder
        return query

    def query_text(self) -> str:
        """The query as it was given."""
        return self._text

    def parameters(self) -> dict[str, Any]:
        """The parameters given so far."""
        return dict(self._parameters)

    def variables(self) -> list[str]:
        """The variables that the query's patterns bind."""
        return self._parsed.variables

    def node_labels(self) -> list[str]:
        """The labels that the query names."""
        return self._parsed.labels

    def relationship_types(self) -> list[str]:
        """The edge types that the query names."""
        return self._parsed.relationship_types

    def execute(
        self,
        datasets: Datasets,
        strategy: ExecutionStrategy | None = None,
        **options: Unpack[QueryOptions],
    ) -> pa.Table:
        """Run the query and return all its rows."""
        if strategy is ExecutionStrategy.LanceNative:
            raise QueryError("the LanceNative strategy is not implemented; use DataFusion")
        engine = self._engine(datasets)
        rows = engine.execute(self._text, self._parameters, **options)
        return owned(rows, engine._tables.values())

    def execute_with_namespace(
        self,
        namespace: DirNamespace,
        strategy: ExecutionStrategy | None = None,
        **options: Unpack[QueryOptions],
    ) -> pa.Table:
        """Run the query on the Lance datasets in a folder."""
        datasets = namespace.open(self._required_config().table_names())
        return self.execute(datasets, strategy, **options)

    def execute_with_vector_rerank(
        self, datasets: Datasets, vector_search: VectorSearch, **options: Unpack[QueryOptions]
    ) -> pa.Table:
        """Run the query and keep the rows nearest to a vector."""
        engine = self._engine(datasets)
        rerank = engine.execute_with_vector_rerank
        rows = rerank(self._text, vector_search, self._parameters, **options)
        return owned(rows, engine._tables.values())

    def stream(self, datasets: Datasets, **options: Unpack[QueryOptions]) -> pa.RecordBatchReader:
        """Run the query, producing its rows a batch at a time as they are read."""
        return self._engine(datasets, keep=True).stream(self._text, self._parameters, **options)

    def explain(self, datasets: Datasets, *, disabled_rules: Sequence[str] = ()) -> str:
        """The query's plan, which shows where payloads are fetched."""
        engine = self._engine(datasets)
        return engine.explain(self._text, self._parameters, disabled_rules=disabled_rules)

    def to_sql(self, datasets: Datasets) -> str:
        """The query as SQL. Raises `QueryError` if it needs an operator that SQL lacks."""
        return self._engine(datasets).to_sql(self._text, self._parameters)

    def __repr__(self) -> str:
        return f'CypherQuery("{self._text}")'

    def _required_config(self) -> GraphConfig:
        if self._config is None:
            raise QueryError(
                "a graph configuration is required to query tables; call with_config() first"
            )
        return self._config

    def _engine(self, datasets: Any, *, keep: bool = False) -> CypherEngine:
        if not hasattr(type(datasets), "engine"):
            if isinstance(datasets, Mapping) and not keep:
                datasets = {name: Borrowed(data) for name, data in datasets.items()}
            return CypherEngine(self._required_config(), datasets, self._embedder)
        engine: CypherEngine = datasets.engine
        return engine if self._embedder is None else engine.with_embedder(self._embedder)
