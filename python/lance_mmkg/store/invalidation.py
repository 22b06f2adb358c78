"""What a change to a table's rows does to their numbers, and to the files that index them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from lance import LanceDataset, LanceFragment

from lance_mmkg.query.media import media_config
from lance_mmkg.store.checksums import fragments_of
from lance_mmkg.store.keys import ADDRESS, by_fragment
from lance_mmkg.store.numbering import Numbering, read_numbering
from lance_mmkg.store.schema import ENTITIES, MEDIA, TEXT_VECTORS, tier_columns
from lance_mmkg.store.side_files import (
    CODES,
    DELETED,
    INDEX_KINDS,
    PAYLOADS,
    TIER,
    WORDS,
    SideFile,
    side_files,
)

if TYPE_CHECKING:
    from lance_mmkg.store.commit import Draft

INDEXED_COLUMNS = {
    MEDIA: {CODES: ["embedding"], PAYLOADS: ["blob_data", "embedding"], WORDS: ["text"]},
    ENTITIES: {WORDS: ["name"]},
    TEXT_VECTORS: {CODES: ["vector"], PAYLOADS: ["vector"]},
}
"""The kinds of index file that a table has besides its tiers, and the columns of each."""


def renumber(draft: "Draft", name: str) -> None:
    """Number a table's rows afresh, after a change that may have done anything to them."""
    draft.void_addresses()
    unpin(draft, name, DELETED, *INDEX_KINDS)
    if name == MEDIA:
        unpin(draft, TEXT_VECTORS, TIER)
    config = media_config(draft.record.types)
    labels = {node.name for node in config.nodes if node.table == name}
    for edge in config.relationships:
        if labels & {edge.source_label, edge.target_label}:
            unpin(draft, edge.table, TIER)


def numbering_of(draft: "Draft", name: str) -> Numbering:
    """A table's numbering, which starts afresh if its file is lost."""
    numbering = read_numbering(draft.base.location, name, draft.pinned(name))
    if numbering is None:
        renumber(draft, name)
    return numbering or Numbering()


def note_deleted(draft: "Draft", name: str, addresses: np.ndarray) -> None:
    """Set aside the numbers of rows that are about to be deleted. No index file changes."""
    if not len(addresses):
        return
    numbering = numbering_of(draft, name).without(_offsets(draft.current.table(name), addresses))
    numbers = range(numbering.runs[-1, 1])
    file = SideFile.new(DELETED, numbers, numbering.count_deleted(numbers), draft.base.version + 1)
    draft.base.location.write(name, file.path, numbering.encode())
    unpin(draft, name, DELETED)
    draft.pin_side_files(name, [*draft.pinned(name), file.path])


def note_edited(
    draft: "Draft", name: str, column: str, addresses: np.ndarray | None = None
) -> None:
    """Say that a column has other values in some rows, or in any. An id or an end never has."""
    kinds = [kind for kind, indexed in INDEXED_COLUMNS.get(name, {}).items() if column in indexed]
    kinds += [TIER] if column in tier_columns(name) else []
    if addresses is None:
        unpin(draft, name, *kinds)
    elif side_files(draft.pinned(name), *kinds):
        edited = numbering_of(draft, name).numbers(_offsets(draft.current.table(name), addresses))
        unpin(draft, name, *kinds, only=lambda it: ((it.start <= edited) & (edited < it.end)).any())
    versions = draft.record.edited_at.get(name, {}) | {column: draft.base.version + 1}
    draft.record = replace(draft.record, edited_at=draft.record.edited_at | {name: versions})


def note_moved(draft: "Draft", name: str, fragment_ids: Collection[int]) -> None:
    """Say that the rows of some fragments are about to move to other files, in their order."""
    if not fragment_ids or not side_files(draft.pinned(name), PAYLOADS):
        return
    places = _places(draft.current.table(name))
    offsets = np.array([(places[id_].start, places[id_].stop - 1) for id_ in fragment_ids])
    first, last = numbering_of(draft, name).numbers(offsets).T
    unpin(
        draft, name, PAYLOADS, only=lambda file: ((first < file.end) & (file.start <= last)).any()
    )


def unpin_holding_removed(draft: "Draft", name: str) -> None:
    """Let go of the index files that hold anything of a row that has since been deleted."""
    count_deleted = numbering_of(draft, name).count_deleted
    unpin(draft, name, *INDEX_KINDS, only=lambda file: file.deleted != count_deleted(file.rows))


def unpin(
    draft: "Draft", name: str, *kinds: str, only: Callable[[SideFile], object] = bool
) -> None:
    """Let go of a table's side files of some kinds. The commit writes its indexes again."""
    pinned = draft.pinned(name)
    if dropped := {file.path for file in side_files(pinned, *kinds) if only(file)}:
        draft.pin_side_files(name, [path for path in pinned if path not in dropped])


def _offsets(table: LanceDataset, addresses: np.ndarray) -> np.ndarray:
    """Where some rows lie among those that are left."""
    places, offsets = _places(table), []
    for id_, rows in by_fragment(addresses).items():
        left = LanceFragment(table, id_).to_table([], with_row_address=True)[ADDRESS].to_numpy()
        offsets.append(places[id_].start + left.searchsorted(addresses[rows]))
    return np.concatenate(offsets)


def _places(table: LanceDataset) -> dict[int, range]:
    """The offsets of each fragment's rows."""
    places, start = {}, 0
    for fragment in fragments_of(table):
        places[fragment.id] = range(start, start + fragment.num_rows)
        start += fragment.num_rows
    return places
