"""Finding how little of the vector index a search can read, by trying it on the graph's data."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceDataset

from lance_mmkg.store.nearest import INDEX_NAME, TUNED_K, VectorReader
from lance_mmkg.store.payloads import READ_AHEAD_BYTES
from lance_mmkg.store.record import SearchParameters

TARGET_RECALL = 0.955
"""What the lower confidence bound of a sample's recall must reach. Users are promised 0.95."""

_SAMPLE = 100
_STANDARD_ERRORS = 3
_MOST_REFINED = 128
# One more than is wanted, since a stored vector always finds itself.
_K = TUNED_K + 1


def tune(media: LanceDataset) -> tuple[SearchParameters, ...]:
    """The cheapest parameters that find the top ten, for queries ever further from the data."""
    reader = VectorReader(media, None)
    kinds = _sample_queries(media)
    if not kinds:
        return ()
    partitions = len(media.centroids(index_name=INDEX_NAME))
    floors = _last_neighbours(media, np.stack(kinds))
    level, levels = SearchParameters(1.0, 2, 0), []
    for kind, (queries, floor) in enumerate(zip(kinds, floors, strict=True)):
        level = _raise_until_recall(level, partial(_recall, reader, queries, floor), partitions)
        # A search tells the kind by this similarity. Where kinds overlap, it assumes the harder.
        least = max(floors[: kind + 1].min(), floors[kind + 1 :].max(initial=-1))
        levels.append(level._replace(similarity=float(least)))
    # One level serves the three kinds near the data, so that such a query takes one search.
    return tuple(levels[2:])


def _raise_until_recall(
    level: SearchParameters, recall: Callable[[SearchParameters], float], partitions: int
) -> SearchParameters:
    """Read more partitions or rank more rows again, whichever helps more, until recall is met."""
    reached = recall(level)
    while reached < TARGET_RECALL:
        tried = []
        if level.probes < partitions:
            wider = level._replace(probes=2 * level.probes)
            tried.append((recall(wider), wider))
        if level.refine_factor < _MOST_REFINED and (not tried or tried[0][0] < reached + 0.02):
            deeper = level._replace(refine_factor=2 * level.refine_factor or 2)
            tried.append((recall(deeper), deeper))
        if not tried:
            break
        reached, level = max(tried)
    return level


def _recall(
    reader: VectorReader, queries: np.ndarray, floors: np.ndarray, level: SearchParameters
) -> float:
    """A lower confidence bound. Hits go by similarity, so any of several equal vectors will do."""
    hits = []
    for query, floor in zip(queries, floors, strict=True):
        found, _ = reader.search(query, _K, level, ["embedding"])
        hits.append((_unit_vectors(found) @ query >= floor - 1e-6).sum())
    recalls = (np.array(hits) - 1) / TUNED_K
    return float(recalls.mean() - _STANDARD_ERRORS * recalls.std(ddof=1) / len(recalls) ** 0.5)


def _sample_queries(media: LanceDataset) -> list[np.ndarray]:
    """Stored vectors and blends of two, with noise that goes down to a text's cosine of 0.1."""
    random = np.random.default_rng(0)
    stored = media.to_table([], filter="embedding IS NOT NULL", with_row_address=True)["_rowaddr"]
    chosen = random.choice(stored.to_numpy(), min(4 * _SAMPLE, len(stored)), replace=False)
    rows = media.to_table(["embedding"], filter=f"_rowaddr IN ({','.join(map(str, chosen))})")
    sample = random.permutation(_unit_vectors(rows))
    if len(sample) < 2 * _SAMPLE:
        return []
    near = sample[:_SAMPLE]
    blends = _normalised(near + 0.9 * sample[-_SAMPLE:])
    noise = _normalised(random.standard_normal(near.shape, np.float32))
    noisy = map(_normalised, (near + noise, blends + 2 * noise, blends + 10 * noise))
    return [near, blends, *noisy]


def _last_neighbours(media: LanceDataset, queries: np.ndarray) -> np.ndarray:
    """The similarity of each query's last true neighbour, in one pass over the vectors."""
    best = np.full((*queries.shape[:-1], _K), -1, np.float32)
    for batch in media.to_batches(["embedding"], io_buffer_size=READ_AHEAD_BYTES):
        scores = np.concatenate([best, queries @ _unit_vectors(batch).T], axis=-1)
        best = np.partition(scores, -_K, axis=-1)[..., -_K:]
    return best.min(axis=-1)


def _unit_vectors(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    """The rows' embeddings at length one, leaving out those with no direction."""
    column = rows["embedding"]
    vectors = np.asarray(pc.list_flatten(column)).reshape(-1, column.type.list_size)
    return _normalised(vectors[vectors.any(axis=1)])


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
