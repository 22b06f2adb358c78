"""Writing the engine's index files for the rows that have none, and merging those that pile up."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from lance_mmkg import _native
from lance_mmkg.errors import MmkgError
from lance_mmkg.query.media import media_config
from lance_mmkg.query.media_types import MediaTypes
from lance_mmkg.store.invalidation import INDEXED_COLUMNS, numbering_of
from lance_mmkg.store.location import reading_damaged
from lance_mmkg.store.schema import INDEXED_KEYS, MEDIA, TABLES, TEXT_VECTOR_DIM, TEXT_VECTORS
from lance_mmkg.store.side_files import (
    CODES,
    DELETED,
    PAYLOADS,
    TIER,
    WORDS,
    SideFile,
    side_files,
)
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.sources import PinnedSource
from lance_mmkg.store.stored import index_kinds

if TYPE_CHECKING:
    from lance_mmkg.store.commit import Draft

LEAST_ROWS = 256
"""Fewer rows than this are indexed by each reader, which spares small commits the files."""

MOST_ROWS = {TIER: 1 << 22, CODES: 1 << 16, PAYLOADS: 1 << 16, WORDS: 1 << 15}

# How many times larger a merge must make its largest file. A lookup probes every tier, so they are
# kept few. The others cost little each, and codes cost much to write again.
_GROWTH = {TIER: 1.25, CODES: 8, PAYLOADS: 8, WORDS: 8}
_VECTOR_BYTES_AT_ONCE = 128 << 20
_ROW_BYTES = 256
_COMMIT_BYTES = 4 << 20

_Tables = Callable[[str], _native.Table]
_Hop = tuple[list[str], list[tuple[str, _native.Table, str]]]


def write_index_files(draft: "Draft", thoroughly: bool = False) -> None:
    """Write and pin the files that are due, or `thoroughly` all that make queries any quicker."""
    current = draft.current
    plan = partial(_plan, draft, current, thoroughly)
    # Nodes come first, so that edges find their ends in files.
    order = [*INDEXED_KEYS, *(name for name in TABLES if name not in INDEXED_KEYS)]
    # With no lock to queue on, a retry must be quick to win its race.
    is_racing = not (current.location.folder or draft.is_first_attempt or thoroughly)
    if is_racing or not any(map(plan, order)):
        return
    # Before anything is written, since a numbering that is lost takes other tables' files with it.
    numberings = {name: numbering_of(draft, name) for name in order}

    @cache
    def table(name: str) -> _native.Table:
        return PinnedSource(current, name, numberings[name], draft.pinned(name)).table()

    for name in order:
        count_deleted, version = numberings[name].count_deleted, current.version + 1
        files = [
            SideFile.new(kind, rows, count_deleted(rows), version) for kind, rows in plan(name)
        ]
        for file in files:
            _try_to_write(draft, table, name, file)
        if files and name in INDEXED_KEYS:
            table.cache_clear()


def _plan(
    draft: "Draft", current: Snapshot, thoroughly: bool, name: str
) -> list[tuple[str, range]]:
    """The kind and the rows of each file that a table is due."""
    pinned = draft.pinned(name)
    total = current.count_rows(name) + sum(file.deleted for file in side_files(pinned, DELETED))
    if total < LEAST_ROWS:
        return []
    plan = []
    for kind in index_kinds(current.location):
        if kind not in (TIER, *INDEXED_COLUMNS.get(name, ())):
            continue
        most = MOST_ROWS[kind]
        if kind == CODES:
            most = min(most, _VECTOR_BYTES_AT_ONCE // (4 * _dimension(draft, name)))
        covered = [file.rows for file in side_files(pinned, kind)]
        least, growth = (0, 1) if thoroughly else (LEAST_ROWS, _GROWTH[kind])
        for rows in _due(covered, total, least, most, growth):
            plan += [(kind, rows[at : at + most]) for at in range(0, len(rows), most)]
    return plan


def _dimension(draft: "Draft", name: str) -> int:
    return TEXT_VECTOR_DIM if name == TEXT_VECTORS else draft.record.embedding_dim


def _due(covered: list[range], total: int, least: int, most: int, growth: float) -> Iterator[range]:
    """The gaps between files, and the rows after the last with the files that they merge with."""
    starts, ends = [*(rows.start for rows in covered), total], [0, *(r.stop for r in covered)]
    *gaps, tail = map(range, ends, starts)
    yield from gaps
    if len(tail) < least:
        return
    start, largest = tail.start, len(tail)
    for rows, gap_after in zip(reversed(covered), reversed([*gaps, range(0)]), strict=False):
        if gap_after or 2 * len(rows) > most:
            break
        largest = max(largest, len(rows))
        merged = total - rows.start
        if merged > largest and merged >= min(growth * largest, most):
            start = rows.start
    yield range(start, total)


def _try_to_write(draft: "Draft", table: _Tables, name: str, file: SideFile) -> None:
    """Write a file, and pin it in the place of those that it overlaps. A commit can do without."""
    location, cache = draft.base.location, draft.base.cache
    row_bytes = _ROW_BYTES + _dimension(draft, name) * (file.kind == CODES)
    if location.free_bytes() < _COMMIT_BYTES + 2 * row_bytes * len(file.rows):
        return
    write, uploaded = partial(_write, table, draft.record.types, name, file), {}
    try:
        with reading_damaged():
            if cache:
                uploaded[file.path] = cache.store(name, file.path, write)
            else:
                path = Path(location.table_uri(name), file.path)
                path.parent.mkdir(exist_ok=True)
                write(path)
    except (OSError, MmkgError):
        with suppress(OSError):
            location.delete(name, [file.path])
        return
    pinned = draft.pinned(name)
    alike = side_files(pinned, file.kind)
    merged = {old.path for old in alike if file.start < old.end and old.start < file.end}
    draft.pin_side_files(name, [*(p for p in pinned if p not in merged), file.path], uploaded)


def _write(table: _Tables, types: MediaTypes, name: str, file: SideFile, path: Path) -> None:
    rows = file.start, file.end
    if file.kind == CODES:
        table(name).write_codes(path, rows, *INDEXED_COLUMNS[name][CODES])
    elif file.kind == PAYLOADS:
        table(name).write_payloads(path, rows, INDEXED_COLUMNS[name][PAYLOADS])
    elif file.kind == WORDS:
        table(name).write_words(path, rows, *INDEXED_COLUMNS[name][WORDS])
    else:
        type_column = "type" if types.of_table(name) else None
        hops = _hops(table, types, name)
        owner = ("node_id", table(MEDIA), "id") if name == TEXT_VECTORS else None
        table(name).write_tier(path, rows, INDEXED_KEYS.get(name, []), type_column, hops, owner)


def _hops(table: _Tables, types: MediaTypes, name: str) -> list[_Hop]:
    """What a query may follow in a table: an edge type, or all those between the same tables."""
    by_ends: dict[tuple[tuple[str, str | None], ...], list[list[str]]] = {}
    for edge in media_config(types).relationships:
        if edge.table == name:
            ends = (edge.source_field, edge.source_label), (edge.target_field, edge.target_label)
            by_ends.setdefault(ends, []).append(edge.only[1] if edge.only else [])
    return [
        (kinds, [(column, table(types.labels[str(label)].table), "id") for column, label in ends])
        for ends, groups in by_ends.items()
        for kinds in (list(chain(*groups)), *(group for group in groups if len(group) > 1))
    ]
