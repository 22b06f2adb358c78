"""Runs many queries over the same tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from threading import Event
from types import SimpleNamespace
from typing import Any, Protocol, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from lance_mmkg import _native
from lance_mmkg.cancellation import cancel_event, check_cancelled
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.query.config import GraphConfig, find_name
from lance_mmkg.query.rerank import rerank
from lance_mmkg.query.search_models import SearchModels
from lance_mmkg.query.tables import BoundTable, bind
from lance_mmkg.query.vector_search import VectorSearch

Parameters = Mapping[str, Any] | None

_KEPT_CRITERIA = 32


class Embedder(Protocol):
    """A model that turns text and pictures into vectors: one matrix row for each input."""

    def embed_texts(self, texts: list[str], /) -> np.ndarray:
        """A vector for each text."""

    def embed_images(self, images: list[bytes], /) -> np.ndarray:
        """A vector for each picture file's bytes, in the same space as those of texts."""


class QueryOptions(TypedDict, total=False):
    """Settings for one run of a query."""

    timeout: float | None
    """Seconds after which the query stops with `QueryTimeoutError`."""
    memory_limit: int | None
    """Bytes of working memory past which the query stops with `QueryLimitError`."""
    disabled_rules: Sequence[str]
    """Optimizer rules to switch off. The rows stay the same."""
    cancel: Event | None
    """Setting it, from any thread, stops the query with `QueryCancelledError`."""


class CypherEngine:
    """Tables seen as a graph. Keeps plans, columns and indexes between queries; thread-safe.

    `datasets` maps each label and edge type to a Lance dataset, a LanceDB table or anything with
    the Arrow C stream interface. The engine sees each as it is now. To see later writes make a
    new engine, giving this one as `previous` so that what is already loaded is kept.
    """

    def __init__(
        self,
        config: GraphConfig,
        datasets: Mapping[str, Any],
        embedder: Embedder | None = None,
        *,
        previous: "CypherEngine | None" = None,
        models: SearchModels | None = None,
    ) -> None:
        if not isinstance(datasets, Mapping):
            raise InvalidInputError(
                f"expected a dict of tables by label and edge type, not a {type(datasets).__name__}"
            )
        earlier = previous._tables if previous else {}
        self._config = config
        self._embedder = embedder
        self._tables: dict[str, BoundTable] = {
            name: bind(name, datasets[key], earlier.get(name))
            for name in config.table_names()
            if (key := find_name(name, datasets)) is not None
        }
        self._graph = _native_graph(config, self._tables, embedder)
        self._models = models
        self._sentences: BoundTable | None = None
        if models:
            self._add_search(models, previous._sentences if previous else None)

    def _add_search(self, models: SearchModels, earlier: BoundTable | None) -> None:
        stored = None
        if models.stored:
            nodes, vectors = models.stored
            self._sentences = bind("sentences", vectors, earlier)
            stored = nodes, self._sentences.native
        # On this engine itself, the models' queries would make a cycle that is never freed.
        run = partial(_execute, self._graph)
        search = SimpleNamespace(
            stored=stored,
            dimension=models.dimension,
            is_monolingual=models.is_monolingual,
            embed_queries=partial(_embed_with, models.embed_queries),
            embed_passages=partial(_embed_with, models.embed_passages),
            # One search asks about its query several times.
            criteria=lru_cache(_KEPT_CRITERIA)(partial(models.criteria, run)),
            understands=models.understands,
        )
        self._graph = self._graph.with_search(search)

    @property
    def datasets(self) -> dict[str, Any]:
        """The tables that queries read, by name."""
        return {name: table.for_user() for name, table in self._tables.items()}

    def config(self) -> GraphConfig:
        """The labels and edge types."""
        return self._config

    def with_embedder(self, embedder: Embedder) -> "CypherEngine":
        """The same graph, with a model for the text and pictures in `visual_similarity`."""
        return CypherEngine(self._config, self._tables, embedder, models=self._models)

    def extended(self, config: GraphConfig, datasets: Mapping[str, Any]) -> "CypherEngine":
        """This graph together with more labels, edge types and tables."""
        tables = {**self._tables, **datasets}
        merged = self._config.merged(config)
        return CypherEngine(merged, tables, self._embedder, models=self._models)

    def execute(
        self, query: str, parameters: Parameters = None, **options: Unpack[QueryOptions]
    ) -> pa.Table:
        """Run a query and return all its rows. Raises `QueryError` if it is refused."""
        return self._graph.execute(query, parameters or {}, **_with_cancel(options))

    def stream(
        self, query: str, parameters: Parameters = None, **options: Unpack[QueryOptions]
    ) -> pa.RecordBatchReader:
        """Run a query, producing its rows a batch at a time as they are read."""
        batches = self._graph.stream(query, parameters or {}, **_with_cancel(options))
        return pa.RecordBatchReader.from_batches(batches.schema, batches)

    def execute_with_vector_rerank(
        self,
        query: str,
        vector_search: VectorSearch,
        parameters: Parameters = None,
        **options: Unpack[QueryOptions],
    ) -> pa.Table:
        """Run a query and keep the rows nearest to a vector."""
        run = partial(self.stream, **options)
        return rerank(run, self._config, self._tables, query, parameters or {}, vector_search)

    def explain(
        self, query: str, parameters: Parameters = None, *, disabled_rules: Sequence[str] = ()
    ) -> str:
        """The query's plan: a line for each step, the last first, with the rows expected of it."""
        return self._graph.explain(query, parameters or {}, disabled_rules)

    def profile(
        self, query: str, parameters: Parameters = None, **options: Unpack[QueryOptions]
    ) -> str:
        """Run a query and give its plan, with the rows and the time that each step took."""
        return self._graph.profile(query, parameters or {}, **_with_cancel(options))

    def to_sql(self, query: str, parameters: Parameters = None) -> str:
        """The query as SQL. Raises `QueryError` if it needs an operator that SQL lacks."""
        return self._graph.to_sql(query, parameters or {})

    def __repr__(self) -> str:
        nodes, relationships = len(self._config.nodes), len(self._config.relationships)
        return f"CypherEngine(nodes={nodes}, relationships={relationships})"


def _execute(graph: _native.Graph, query: str, parameters: Parameters) -> pa.Table:
    return graph.execute(query, parameters or {}, **_with_cancel({}))


def _with_cancel(options: QueryOptions) -> QueryOptions:
    """A query that is part of a cancellable request stops with it."""
    if event := cancel_event():
        check_cancelled()
        options.setdefault("cancel", event)
    return options


def _native_graph(
    config: GraphConfig, tables: Mapping[str, BoundTable], embedder: Embedder | None
) -> _native.Graph:
    absent = [node.name for node in config.nodes if node.table not in tables]
    absent += [edge.name for edge in config.relationships if edge.table not in tables]
    return _native.Graph(
        {name: table.native for name, table in tables.items()},
        [node for node in config.nodes if node.table in tables],
        [edge for edge in config.relationships if edge.table in tables],
        None if embedder is None else partial(_embed, embedder),
        absent,
        config.is_media,
    )


def _embed(embedder: Embedder, inputs: list[Any]) -> pa.FixedSizeListArray:
    embed = embedder.embed_texts if isinstance(inputs[0], str) else embedder.embed_images
    return _embed_with(embed, inputs)


def _embed_with(embed: Callable[[Any], np.ndarray], inputs: list[Any]) -> pa.FixedSizeListArray:
    matrix = np.asarray(embed(inputs), np.float32)
    if matrix.ndim != 2 or len(matrix) != len(inputs):
        raise InvalidInputError(
            f"the embedder gave an array of shape {matrix.shape} for {len(inputs)} inputs; "
            "expected one row for each"
        )
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
