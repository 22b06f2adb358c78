"""The quickest ways to a top ten outside a database. Each gives rows of the matrix."""

from collections.abc import Callable

import faiss
import numpy as np
import turbovec

K = 10
Search = Callable[[np.ndarray], np.ndarray]
_RECHECKED = 4 * K
_TRAINING_ROWS = 20_000


def top(scores: np.ndarray) -> np.ndarray:
    return np.argpartition(scores, -K)[..., -K:]


def with_numpy(matrix: np.ndarray) -> Search:
    return lambda query: top(matrix @ query)


def _rechecked(matrix: np.ndarray, index: faiss.Index | turbovec.TurboQuantIndex) -> Search:
    def search(query: np.ndarray) -> np.ndarray:
        rows = index.search(query[None], _RECHECKED)[1][0]
        return rows[top(matrix[rows] @ query)]

    return search


def _faiss_index(matrix: np.ndarray, description: str, metric: int) -> faiss.Index:
    index = faiss.index_factory(matrix.shape[1], description, metric)
    index.train(matrix[:: len(matrix) // _TRAINING_ROWS + 1])
    index.add(matrix)
    return index


def with_panorama(matrix: np.ndarray) -> Search:
    """Exact. Between unit vectors, the least distance is the highest cosine."""
    index = _faiss_index(matrix, f"PCA{matrix.shape[1]},FlatL2Panorama8", faiss.METRIC_L2)
    return lambda query: index.search(query[None], K)[1][0]


def with_faiss_codes(matrix: np.ndarray) -> Search:
    return _rechecked(matrix, _faiss_index(matrix, "SQ8", faiss.METRIC_INNER_PRODUCT))


def with_turbovec(matrix: np.ndarray) -> Search:
    """Four bits a number, with no promise that the best rows are among those checked again."""
    index = turbovec.TurboQuantIndex(matrix.shape[1], 4)
    index.calibrate(np.ascontiguousarray(matrix[:: len(matrix) // 1024 + 1]))
    index.add(matrix)
    index.prepare()
    return _rechecked(matrix, index)
