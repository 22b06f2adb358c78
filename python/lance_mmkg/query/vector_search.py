"""Nearest-neighbour search outside Cypher."""

import operator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import QueryError
from lance_mmkg.query import functions
from lance_mmkg.query.config import find_name
from lance_mmkg.query.tables import arrow_table, lance_source

# Lance re-checks this many times k candidates on the stored vectors, undoing quantisation error.
_REFINE_FACTOR = 10


class DistanceMetric(Enum):
    """How far apart two vectors are. Smaller is nearer."""

    L2 = "l2"
    """Euclidean distance."""
    Cosine = "cosine"
    """One minus the cosine."""
    Dot = "dot"
    """The dot product, negated."""


@dataclass(frozen=True, eq=False)
class VectorSearch:
    """Finds the rows whose `column` is nearest to a vector. Each setter returns a copy."""

    column: str
    _vector: np.ndarray | None = field(default=None, repr=False)
    _metric: DistanceMetric = DistanceMetric.L2
    _top_k: int = 10
    _include_distance: bool = True
    _distance_name: str = "_distance"
    _use_index: bool = False

    def query_vector(self, vector: npt.ArrayLike) -> Self:
        """Set the vector to search for."""
        values = np.array(vector, np.float32)
        if values.ndim != 1 or not np.isfinite(values).all():
            raise QueryError("the query vector must be one flat list of finite numbers")
        return replace(self, _vector=values)

    def metric(self, metric: DistanceMetric) -> Self:
        """Set the metric. The default is `DistanceMetric.L2`."""
        return replace(self, _metric=DistanceMetric(metric))

    def top_k(self, k: int) -> Self:
        """Set how many rows to keep. The default is 10."""
        if operator.index(k) < 0:
            raise QueryError(f"top_k cannot be negative, but is {k}")
        return replace(self, _top_k=k)

    def include_distance(self, include: bool) -> Self:
        """Say whether the result gains a column of distances. By default it does."""
        return replace(self, _include_distance=include)

    def distance_column_name(self, name: str) -> Self:
        """Name the column of distances. The default is `_distance`."""
        return replace(self, _distance_name=name)

    def use_lance_index(self, enabled: bool) -> Self:
        """Search a Lance dataset through its vector index, which is approximate."""
        return replace(self, _use_index=enabled)

    def search(self, table: Any) -> pa.Table:
        """The nearest rows of an Arrow table, a data frame, or a Lance or LanceDB table.

        Rows with no distance (a null vector, or a zero one under the cosine) come last.
        """
        source = lance_source(table)
        if source is None:
            rows = arrow_table("the table", table)
            nearest, distances = self._rank(rows[self._column_of(rows.schema)])
            return self._result(_pick(rows, nearest), distances)

        column = self._column_of(source.schema)
        if self._use_index and self._top_k:
            found = source.dataset.to_table(
                source.schema.names,
                nearest=self._nearest(source.schema.field(column)),
                blob_handling="all_binary",
                disable_scoring_autoprojection=True,
            )
            return self.search(found)

        nearest, distances = self._rank(source.scan(column, 0, source.num_rows)[0])
        ascending, order = np.unique(nearest, return_inverse=True)
        columns = [source.take(name, pa.array(ascending))[0] for name in source.schema.names]
        return self._result(_pick(pa.table(columns, source.schema.names), order), distances)

    def _required_vector(self) -> np.ndarray:
        if self._vector is None:
            raise QueryError("a query vector is required; call query_vector() first")
        return self._vector

    def _column_of(self, schema: pa.Schema) -> str:
        column = find_name(self.column, schema.names)
        if column is None:
            known = ", ".join(schema.names)
            raise QueryError(f"vector column '{self.column}' not found; the columns are {known}")
        return column

    def _nearest(self, column: pa.Field) -> dict[str, Any]:
        """This search as the `nearest` argument of a Lance scan."""
        vector = self._required_vector()
        if not pa.types.is_fixed_size_list(column.type) or column.type.list_size != len(vector):
            raise QueryError(
                f"cannot search {column.name}, a {column.type}, by index "
                f"with a vector of dimension {len(vector)}"
            )
        return {
            "column": column.name,
            "q": vector,
            "k": self._top_k,
            "metric": self._metric.value,
            "refine_factor": _REFINE_FACTOR,
        }

    def _rank(self, vectors: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
        """The positions of the nearest vectors, nearest first, and their distances."""
        vector = self._required_vector()
        query = pa.FixedSizeListArray.from_arrays(vector, len(vector))
        metric = pa.array([self._metric.value])
        parts = [
            functions.call("vector_distance", chunk, query, metric)
            for chunk in vectors.chunks
            if len(chunk)
        ]
        distances = pa.chunked_array(parts, pa.float32())
        nearest = pc.sort_indices(distances)[: self._top_k]
        return nearest.to_numpy(), distances.take(nearest)

    def _result(self, rows: pa.Table, distances: pa.ChunkedArray) -> pa.Table:
        if not self._include_distance:
            return rows
        if self._distance_name in rows.column_names:
            rows = rows.drop_columns(self._distance_name)
        return rows.append_column(self._distance_name, distances)


def _pick(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Some rows, as slices, since Arrow's take would first copy every payload into one array."""
    return pa.concat_tables([table.slice(row, 1) for row in rows] or [table.slice(0, 0)])
