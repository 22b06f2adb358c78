"""The engine's similarity functions, on Arrow arrays."""

import pyarrow as pa

from lance_mmkg import _native

SIMILARITIES = (
    "visual_similarity",
    "vector.similarity",
    "vector.similarity.cosine",
    "vector.similarity.euclidean",
)
"""Functions of two vectors."""

WITH_METRIC = ("vector_similarity", "vector_distance")
"""Functions of two vectors and the name of a metric."""


def call(name: str, *arguments: pa.Array) -> pa.FloatArray:
    """Apply a function row by row. An argument of one row is used for every row."""
    return _native.call_function(name, arguments).cast(pa.float32())
