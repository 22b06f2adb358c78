"""Building the vector index, keeping it fresh, and tuning it on the graph's own vectors."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from lance import LanceDataset

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.nearest import INDEX_NAME, VectorReader
from lance_mmkg.store.record import IndexTuning
from lance_mmkg.store.schema import MEDIA
from lance_mmkg.store.snapshot import Snapshot

TARGET_RECALL = 0.98
"""Above the promised 0.95, since it is measured on a sample."""

_ROWS_PER_PARTITION = 1024
_SAMPLE = 64
_K = 10
_EVERY_PARTITION = 4.0


def refresh_index(base: Snapshot, retrain: bool = False) -> Snapshot:
    """Bring the index up to date with the latest version, building it if need be."""
    base = base.latest()
    media, tuning = base.table(MEDIA), base.record.index
    vectors = media.count_rows("embedding IS NOT NULL")
    if not vectors:
        if tuning is None:
            raise InvalidInputError("this graph has no embeddings to index")
        return base
    present = set(media.fragment_ids())
    covered = _indexed_fragments(media)
    if retrain or tuning is None or not covered & present or vectors > 2 * tuning.trained_rows:
        base = _build(base, vectors)
    elif covered != present:
        base = commit(base, _extend)
    elif tuning.margin != _EVERY_PARTITION:
        return base
    tuned = _tune(base)
    return commit(base, lambda draft: _record(draft, tuned))


def _indexed_fragments(media: LanceDataset) -> set[int]:
    indexes = [index for index in media.describe_indices() if index.name == INDEX_NAME]
    return {id_ for index in indexes for part in index.segments for id_ in part.fragment_ids}


def _build(base: Snapshot, vectors: int) -> Snapshot:
    media = base.table(MEDIA)

    def install(draft: Draft) -> None:
        old = [i for i in draft.base.table(MEDIA).describe_indices() if i.name == INDEX_NAME]
        if old:
            draft.change(MEDIA, lambda head: head.drop_index(INDEX_NAME))
        draft.change(
            MEDIA,
            lambda head: head.commit_existing_index_segments(INDEX_NAME, "embedding", [built]),
        )
        _flush_index(draft)
        _record(draft, IndexTuning(vectors, 1, _EVERY_PARTITION, 8))

    with base.location.staging():
        built = media.create_index_uncommitted(
            "embedding",
            "IVF_SQ",
            name=INDEX_NAME,
            metric="cosine",
            replace=True,
            num_partitions=max(1, vectors // _ROWS_PER_PARTITION),
            sample_rate=64,
            fragment_ids=list(media.fragment_ids()),
        )
        return commit(base, install)


def _extend(draft: Draft) -> None:
    draft.change(MEDIA, lambda head: head.optimize.optimize_indices(num_indices_to_merge=1))
    _flush_index(draft)


def _flush_index(draft: Draft) -> None:
    location = draft.base.location
    location.flush(MEDIA, location.files(MEDIA).list("_indices"))


def _record(draft: Draft, tuning: IndexTuning) -> None:
    draft.record = replace(draft.record, index=tuning)


def _tune(base: Snapshot) -> IndexTuning:
    """The cheapest settings at which queries like the data, and far from it, find their top ten."""
    assert base.record.index is not None
    media = base.table(MEDIA)
    reader = VectorReader(media)
    near, far = _sample_queries(media)
    floors = _tenth_best(media, np.concatenate([near, far]))

    def recall(queries: np.ndarray, floors: np.ndarray) -> Callable[[IndexTuning], float]:
        def measure(tuning: IndexTuning) -> float:
            # One more than ten, since a stored vector always finds itself.
            found = (reader.search(query, _K + 1, tuning, [])["_distance"] for query in queries)
            hits = [
                (1 - d.to_numpy() >= f - 1e-5).sum() for d, f in zip(found, floors, strict=True)
            ]
            return (float(np.mean(hits)) - 1) / _K

        return measure

    tuning = replace(base.record.index, min_probes=2, margin=0.0, refine_factor=2)
    if len(near) <= _K + 1:
        return replace(tuning, min_probes=len(reader.centroids))
    tuning = _climb(
        tuning,
        recall(near, floors[: len(near)]),
        lambda t: replace(t, min_probes=min(2 * t.min_probes, max(len(reader.centroids), 2))),
    )
    return _climb(
        tuning,
        recall(far, floors[len(near) :]),
        lambda t: replace(t, margin=min(1.5 * t.margin or 0.01, 2.0)),
    )


def _climb(
    tuning: IndexTuning,
    recall: Callable[[IndexTuning], float],
    widen: Callable[[IndexTuning], IndexTuning],
) -> IndexTuning:
    """Read more partitions or re-rank more rows, whichever helps more, until recall is met."""
    reached = recall(tuning)
    while reached < TARGET_RECALL:
        deeper = replace(tuning, refine_factor=min(2 * tuning.refine_factor, 256))
        steps = [step for step in (widen(tuning), deeper) if step != tuning]
        if not steps:
            break
        reached, tuning = max(((recall(step), step) for step in steps), key=lambda tried: tried[0])
    return tuning


def _sample_queries(media: LanceDataset) -> tuple[np.ndarray, np.ndarray]:
    """Stored vectors, and blends of them that lean only slightly towards the data."""
    random = np.random.default_rng(0)
    stored = media.to_table([], filter="embedding IS NOT NULL", with_row_address=True)["_rowaddr"]
    chosen = random.choice(stored.to_numpy(), min(3 * _SAMPLE, len(stored)), replace=False)
    where = f"_rowaddr IN ({','.join(map(str, chosen))})"
    sample = random.permutation(np.concatenate(list(_unit_vectors(media, where))))
    near = sample[: 2 * _SAMPLE]
    blends = _normalised(sample + np.roll(sample, 1, axis=0))[-_SAMPLE:]
    noise = _normalised(random.standard_normal(blends.shape, np.float32))
    return near, _normalised(blends + 3 * noise)


def _tenth_best(media: LanceDataset, queries: np.ndarray) -> np.ndarray:
    """The similarity of each query's last true neighbour, in one pass over the vectors."""
    best = np.full((len(queries), _K + 1), -1, np.float32)
    for vectors in _unit_vectors(media):
        scores = np.concatenate([best, queries @ vectors.T], axis=1)
        best = np.partition(scores, -_K - 1, axis=1)[:, -_K - 1 :]
    return best.min(axis=1)


def _unit_vectors(media: LanceDataset, where: str | None = None) -> Iterator[np.ndarray]:
    for batch in media.to_batches(["embedding"], filter=where):
        column = batch["embedding"]
        yield _normalised(column.flatten().to_numpy().reshape(-1, column.type.list_size))


def _normalised(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, leaving out those with no direction."""
    norms = np.linalg.norm(vectors, axis=1)
    return vectors[norms > 0] / norms[norms > 0, None]
