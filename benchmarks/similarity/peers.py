"""The quickest ways to a top-k outside a database. Each gives rows of the matrix."""

from collections.abc import Callable

import faiss
import numpy as np
import turbovec

K = 10
Search = Callable[[np.ndarray, int], np.ndarray]
_RECHECKED = 4 * K
_TRAINING_ROWS = 20_000


def top(scores: np.ndarray, k: int = K) -> np.ndarray:
    return np.array([scores.argmax()]) if k == 1 else np.argpartition(scores, -k)[..., -k:]


def with_numpy(matrix: np.ndarray) -> Search:
    return lambda query, k: top(matrix @ query, k)


def _rechecked(matrix: np.ndarray, index: faiss.Index | turbovec.TurboQuantIndex) -> Search:
    def search(query: np.ndarray, k: int) -> np.ndarray:
        rows = index.search(query[None], _RECHECKED)[1][0]
        return rows[top(matrix[rows] @ query, k)]

    return search


def _faiss_index(matrix: np.ndarray, description: str, metric: int) -> faiss.Index:
    index = faiss.index_factory(matrix.shape[1], description, metric)
    index.train(matrix[:: len(matrix) // _TRAINING_ROWS + 1])
    index.add(matrix)
    return index


def with_panorama(matrix: np.ndarray) -> Search:
    """Exact. Between unit vectors, the least distance is the highest cosine."""
    index = _faiss_index(matrix, f"PCA{matrix.shape[1]},FlatL2Panorama8", faiss.METRIC_L2)
    return lambda query, k: index.search(query[None], k)[1][0]


def with_faiss_codes(matrix: np.ndarray) -> Search:
    return _rechecked(matrix, _faiss_index(matrix, "SQ8", faiss.METRIC_INNER_PRODUCT))


def with_turbovec(matrix: np.ndarray) -> Search:
    """Four bits a number, with no promise that the best rows are among those checked again."""
    index = turbovec.TurboQuantIndex(matrix.shape[1], 4)
    index.calibrate(np.ascontiguousarray(matrix[:: len(matrix) // 1024 + 1]))
    index.add(matrix)
    index.prepare()
    return _rechecked(matrix, index)
