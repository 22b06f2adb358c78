"""Merging small files, and dropping removed rows and replaced values, in the room that there is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from math import ceil

import pyarrow.compute as pc
from lance import FragmentMetadata, LanceDataset, LanceFragment

from lance_mmkg.errors import StoreError
from lance_mmkg.store.checksums import DamageError, columns_of, fragment_files, fragments_of
from lance_mmkg.store.columns import Columns
from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.index_files import write_index_files
from lance_mmkg.store.indexing import refresh_index
from lance_mmkg.store.info import stored_bytes
from lance_mmkg.store.invalidation import unpin_holding_removed
from lance_mmkg.store.location import reading_damaged
from lance_mmkg.store.merging import MERGED_BYTES, file_bytes, merge, verify_fragment
from lance_mmkg.store.probe import require_safe_store
from lance_mmkg.store.retention import retire
from lance_mmkg.store.schema import MEDIA, TABLES
from lance_mmkg.store.sealing import seal_rewritten
from lance_mmkg.store.snapshot import Snapshot

MAX_FILE_BYTES = 1 << 30

_MAX_FILE_ROWS = 1 << 20
_COMMIT_BYTES = 128 << 10
_LOST_RACES = 3


@dataclass(frozen=True)
class CompactReport:
    """What `compact` did."""

    version: int
    fragments_before: int
    fragments_after: int
    versions_retired: int
    bytes_freed: int
    """By how much the graph shrank. Negative while kept versions still need the old files."""


@dataclass
class _Group:
    """Neighbouring fragments that become one."""

    name: str
    sources: list[FragmentMetadata] = field(default_factory=list)
    size: int = 0
    holds_removed: bool = False
    rewritten: FragmentMetadata | None = None
    columns: Columns | None = None
    """Those that it was rewritten with."""


def compact(
    start: Snapshot, keep: timedelta, release: Callable[[Snapshot], object]
) -> CompactReport:
    """Work in rounds, each of which fits the disk and frees room for the next.

    `release` is given each new version, and must let go of the files of the earlier ones.
    """
    require_safe_store(start)
    base, location = start.latest_opened(), start.location
    size, fragments = stored_bytes(base), _count_fragments(base)
    pending = {name: set(fragment_files(fragments_of(base.table(name)))) for name in TABLES}
    # Before any version is retired, since those may be able to repair what is damaged.
    verified: set[str] = set()
    _verify(base, _plan(base, pending, MAX_FILE_BYTES), verified)
    retired = retire(base, keep)
    half_free = location.free_bytes() / 2
    # Kept versions hold on to the old files, and must not be allowed to fill the disk.
    reserve = _COMMIT_BYTES + (half_free if keep and location.folder else 0)
    lost_races = 0
    while lost_races < _LOST_RACES:
        with location.staging():
            base = base.latest_opened()
            plan = _plan(base, pending, min(MAX_FILE_BYTES, half_free))
            if not (groups := _fitting(plan, location.free_bytes() - reserve)):
                break
            _verify(base, groups, verified)
            _rewrite(base, groups)
            base = commit(base, partial(_swap_in, groups=groups))
        release(base)
        # Another writer changed some of these meanwhile, so they are planned again.
        missed = [group for group in groups if group.rewritten is None]
        lost_races += bool(missed)
        for name in {group.name for group in missed if group.holds_removed}:
            pending[name].update(fragment_files(_holding_removed(base.table(name))))
        if len(groups) < len(plan):
            retired += retire(base, keep)
    base = commit(base, _finish)
    if base.record.index is not None:
        base = refresh_index(base)
    release(base)
    retired += retire(base, keep)
    if left := [group.size for group in plan if group.holds_removed and not group.rewritten]:
        raise StoreError(_unfinished(location.uri, left, keep, lost_races))
    base = base.latest_opened()
    release(base)
    freed = size - stored_bytes(base)
    return CompactReport(base.version, fragments, _count_fragments(base), retired, freed)


def _unfinished(uri: str, sizes: list[int], keep: timedelta, lost_races: int) -> str:
    room = f"rewriting the next needs {ceil((min(sizes) + _COMMIT_BYTES) / 1e6):,} MB of free space"
    if lost_races == _LOST_RACES:
        cause = "other writers kept changing them; run it again"
    else:
        cause = f"{room}; make room" + (", or keep no versions" if keep else "")
    return f"compact left removed rows or text in {len(sizes):,} files of {uri}: {cause}"


def _count_fragments(base: Snapshot) -> int:
    return sum(len(base.table(name).fragment_ids()) for name in TABLES)


def _holding_removed(table: LanceDataset) -> list[FragmentMetadata]:
    """The fragments whose files hold deleted rows, or a column that was replaced or dropped."""
    in_use = columns_of(table).keys()
    return [
        fragment
        for fragment in fragments_of(table)
        if fragment.deletion_file or any(set(file.fields) - in_use for file in fragment.files)
    ]


def _plan(base: Snapshot, pending: dict[str, set[str]], limit: float) -> list[_Group]:
    """The rewrites worth making of `pending` files: those that free space, smallest first."""
    groups = []
    for name, table in base.tables(TABLES).items():
        last, rows = None, 0
        holding_removed = {fragment.id for fragment in _holding_removed(table)}
        for fragment in fragments_of(table):
            size = _live_bytes(name, table, fragment)
            is_wanted = size < MERGED_BYTES or fragment.id in holding_removed
            if not is_wanted or fragment_files([fragment])[0] not in pending[name]:
                last = None
                continue
            if not last or last.size + size > limit or rows + fragment.num_rows > _MAX_FILE_ROWS:
                last, rows = _Group(name), 0
                groups.append(last)
            last.sources.append(fragment)
            last.size += size
            last.holds_removed |= fragment.id in holding_removed
            rows += fragment.num_rows
    worthwhile = [group for group in groups if len(group.sources) > 1 or group.holds_removed]
    return sorted(worthwhile, key=lambda group: (not group.holds_removed, group.size))


def _live_bytes(name: str, table: LanceDataset, fragment: FragmentMetadata) -> int:
    """About how large a fragment is without its deleted rows."""
    size = file_bytes(fragment)
    if not fragment.num_deletions:
        return size
    if name != MEDIA:
        return size * fragment.num_rows // fragment.physical_rows
    try:
        with reading_damaged():
            places = LanceFragment(table, fragment.id).to_table(["blob_data"])["blob_data"]
    except OSError:
        return size  # Verifying it will name the damage.
    row_bytes = 4 * table.schema.field("embedding").type.list_size + 256
    payloads = pc.sum(pc.struct_field(places, "size")).as_py() or 0
    return min(size, payloads + fragment.num_rows * row_bytes)


def _fitting(plan: list[_Group], room: float) -> list[_Group]:
    groups = []
    for group in plan:
        if group.size <= room:
            groups.append(group)
            room -= group.size
    return groups


def _verify(base: Snapshot, groups: list[_Group], verified: set[str]) -> None:
    for group in groups:
        for source in group.sources:
            if not verified.issuperset(files := fragment_files([source])):
                try:
                    verify_fragment(base.location, group.name, source)
                except DamageError:
                    base.raise_if_retired()
                    raise
                verified.update(files)


def _rewrite(base: Snapshot, groups: list[_Group]) -> None:
    """Write the merged files. This is the slow part, and other writers go on meanwhile."""
    for group in groups:
        merged, origin = merge(group.name, base.table(group.name), group.sources)
        seal_rewritten(base.location, group.name, merged, origin)
        group.rewritten, group.columns = merged, Columns.of(base.table(group.name))


def _swap_in(draft: Draft, groups: list[_Group]) -> None:
    """Replace the merged fragments, except where another writer has changed one since."""
    # Lance's own compaction commit refuses to follow a restore, so it could not be retried.
    for name in TABLES:
        current = {fragment.id: fragment for fragment in fragments_of(draft.base.table(name))}
        edit = TableEdit(draft.base, name)
        for group in (group for group in groups if group.name == name):
            is_as_read = group.columns == Columns.of(draft.base.table(name)) and all(
                current.get(old.id) == old for old in group.sources
            )
            if group.rewritten and is_as_read:
                edit.put_merged([old.id for old in group.sources], group.rewritten)
            else:
                group.rewritten = None
        edit.apply(draft)
    _release_old_files(draft)
    # The next round may move the same rows again, and needs the room.
    draft.writes_index_files = False


def _finish(draft: Draft) -> None:
    _release_old_files(draft)
    write_index_files(draft, thoroughly=True)


def _release_old_files(draft: Draft) -> None:
    for name in TABLES:
        # A dead writer's change must not keep its files, or show in plain Lance.
        draft.reset_head(name)
        unpin_holding_removed(draft, name)
