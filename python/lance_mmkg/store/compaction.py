"""Merging small files and dropping deleted rows."""

from dataclasses import dataclass
from datetime import timedelta

from lance.optimize import Compaction, CompactionOptions, RewriteResult

from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.indexing import refresh_index
from lance_mmkg.store.info import stored_bytes
from lance_mmkg.store.payloads import READ_AHEAD_BYTES, rows_per_batch
from lance_mmkg.store.retention import retire
from lance_mmkg.store.schema import MEDIA, TABLES
from lance_mmkg.store.snapshot import Snapshot


@dataclass(frozen=True)
class CompactReport:
    """What `compact` did."""

    version: int
    fragments_before: int
    fragments_after: int
    versions_retired: int
    bytes_freed: int
    """By how much the graph shrank. Negative while kept versions still need the old files."""


def compact(start: Snapshot, keep: timedelta) -> tuple[Snapshot, CompactReport]:
    base = start.latest()
    size, fragments = stored_bytes(base.location), _count_fragments(base)
    # Retiring comes first as well as last: on a full disk it makes the room that merging needs.
    retired = retire(base, keep)
    with base.location.staging():
        base = base.latest()
        rewrites = _rewrite(base)
        base = commit(base, lambda draft: _swap_in(draft, rewrites))
    if base.record.index is not None:
        base = refresh_index(base)
    retired += retire(base, keep)
    base = base.latest()
    freed = size - stored_bytes(base.location)
    return base, CompactReport(base.version, fragments, _count_fragments(base), retired, freed)


def _count_fragments(base: Snapshot) -> int:
    return sum(len(base.table(name).fragment_ids()) for name in TABLES)


def _rewrite(base: Snapshot) -> dict[str, list[RewriteResult]]:
    """Write the merged files. This is the slow part, and other writers go on meanwhile."""
    rewrites = {}
    for name in TABLES:
        table = base.table(name)
        options = CompactionOptions(
            materialize_deletions_threshold=0.0,
            min_bytes_per_file=256 << 20,
            max_bytes_per_file=1 << 30,
            io_buffer_size=READ_AHEAD_BYTES,
        )
        if name == MEDIA:
            options["batch_size"] = rows_per_batch(table)
        rewrites[name] = [task.execute(table) for task in Compaction.plan(table, options).tasks]
    return rewrites


def _swap_in(draft: Draft, rewrites: dict[str, list[RewriteResult]]) -> None:
    """Replace the merged fragments, except where another writer has changed one since."""
    for name, results in rewrites.items():
        current = {f.fragment_id: f.metadata for f in draft.base.table(name).get_fragments()}
        edit = TableEdit(draft.base, name)
        for result in results:
            if all(current.get(old.id) == old for old in result.original_fragments):
                edit.dropped += [old.id for old in result.original_fragments]
                edit.added += result.new_fragments
        # Lance's own compaction commit refuses to follow a restore, so it could not be retried.
        edit.apply(draft)
        draft.reset_head(name)
