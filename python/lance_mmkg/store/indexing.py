"""Building the vector index and keeping it fresh."""

from dataclasses import replace

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.nearest import INDEX_NAME, indexed_fragments
from lance_mmkg.store.record import IndexTuning
from lance_mmkg.store.schema import MEDIA
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.tuning import tune

_ROWS_PER_PARTITION = 1024


def refresh_index(base: Snapshot, retrain: bool = False) -> Snapshot:
    """Bring the index up to date with the latest version, building it if need be."""
    base = base.latest()
    media, tuning = base.table(MEDIA), base.record.index
    vectors = media.count_rows("embedding IS NOT NULL")
    if not vectors:
        if tuning is None:
            raise InvalidInputError("this graph has no embeddings to index")
        return commit(base, drop_index)  # It would hold the vectors of removed rows.
    present, indexed = set(media.fragment_ids()), indexed_fragments(media)
    if retrain or tuning is None or not indexed & present or vectors > 2 * tuning.trained_rows:
        tuning = IndexTuning(vectors)
        base = _build(base, tuning)
    elif indexed != present:
        base = commit(base, _extend)
    if tuning.levels and abs(vectors - tuning.tuned_rows) < 0.1 * vectors:
        return base
    # Only a committed index can be searched, so its tuning takes a second version.
    tuned = replace(tuning, tuned_rows=vectors, levels=tune(base.table(MEDIA)))
    return commit(base, lambda draft: _record(draft, tuned))


def drop_index(draft: Draft) -> None:
    """Drop the index, but not the wish for one: the next refresh builds it again."""
    if any(index.name == INDEX_NAME for index in draft.current.table(MEDIA).describe_indices()):
        draft.change(MEDIA, lambda head: head.drop_index(INDEX_NAME), keeps_numbers=True)


def _build(base: Snapshot, untuned: IndexTuning) -> Snapshot:
    media = base.table(MEDIA)

    def install(draft: Draft) -> None:
        drop_index(draft)
        draft.change(
            MEDIA,
            lambda head: head.commit_existing_index_segments(INDEX_NAME, "embedding", [built]),
            keeps_numbers=True,
        )
        _record(draft, untuned)

    with base.location.staging():
        built = media.create_index_uncommitted(
            "embedding",
            "IVF_SQ",
            name=INDEX_NAME,
            metric="cosine",
            replace=True,
            num_partitions=max(1, untuned.trained_rows // _ROWS_PER_PARTITION),
            sample_rate=64,
            fragment_ids=list(media.fragment_ids()),
        )
        return commit(base, install)


def _extend(draft: Draft) -> None:
    draft.change(
        MEDIA,
        lambda head: head.optimize.optimize_indices(num_indices_to_merge=1),
        keeps_numbers=True,
    )


def _record(draft: Draft, tuning: IndexTuning) -> None:
    draft.record = replace(draft.record, index=tuning)
