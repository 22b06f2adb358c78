"""Repairing damaged fragments: from the files they were merged from, or from what is left."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from lance import FragmentMetadata, LanceDataset

from lance_mmkg.store.checksums import fragment_files, fragments_of
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.inspection import Findings, Inspector, sound_columns
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.losses import Losses, naming_columns
from lance_mmkg.store.merging import write_fragment
from lance_mmkg.store.origins import filled, merged_again
from lance_mmkg.store.payloads import changed_payloads, read_rows
from lance_mmkg.store.schema import MEDIA, REQUIRED
from lance_mmkg.store.snapshot import Snapshot


def salvage_table(draft: Draft, name: str, inspector: Inspector, losses: Losses) -> None:
    """Each step works on what the one before has left."""

    def damaged(base: Snapshot) -> list[tuple[FragmentMetadata, Findings]]:
        table = base.table(name)
        inspected = ((f, inspector.inspect(name, table, f, False)) for f in fragments_of(table))
        return [(fragment, found) for fragment, found in inspected if found.damage]

    edit = TableEdit(draft.current, name)
    for fragment, found in damaged(edit.base):
        mended = fragment
        if found.lost_deletions:
            mended = replace(mended, deletion_file=None)
            losses.add_removals(name, fragment.num_deletions)
        partly = _loses_rows(name, found)
        if file := merged_again(edit.base.location, name, fragment, inspector, partly):
            mended = replace(mended, files=[file, *fragment.files[1:]])
        if mended != fragment:
            edit.put_in_place(fragment.id, mended)
    edit.apply(draft)

    edit = TableEdit(draft.current, name)
    for fragment, found in damaged(edit.base):
        _keep_what_is_left(edit, fragment, found, losses)
    edit.apply(draft)

    edit, key = TableEdit(draft.current, name), REQUIRED[name][0]
    gaps = edit.base.table(name).to_table([], filter=f"{key} IS NULL", with_row_address=True)
    if gaps.num_rows:
        edit.delete(gaps[ADDRESS])
        edit.apply(draft)
        losses.add_rows(name, gaps.num_rows, gaps, "their file was damaged, as was its source")


def _loses_rows(name: str, found: Findings) -> bool:
    # A node that belonged to an asset, and no longer said so, could never be removed with it.
    return bool(found.lost_columns & {*REQUIRED[name], *(["asset_id"] if name == MEDIA else [])})


def _keep_what_is_left(
    edit: TableEdit, fragment: FragmentMetadata, found: Findings, losses: Losses
) -> None:
    name, table = edit.name, edit.base.table(edit.name)
    reason = f"{', '.join(fragment_files([fragment]))} was damaged"
    sound = sound_columns(name, table, found.lost_columns)
    known = pa.table({})
    if naming := [column for column in naming_columns(name) if column in sound]:
        known = pa.Table.from_batches(read_rows(name, table, [fragment.id], naming))
    if _loses_rows(name, found):
        edit.drop(fragment.id)
        losses.add_rows(name, fragment.num_rows, known, reason)
        return
    changed: list[pa.Array] = []
    rewritten = write_fragment(table, _sound_rows(name, table, fragment, sound, changed))
    edit.put_in_place(fragment.id, rewritten)
    if lost := [column for column in table.schema.names if column not in sound]:
        losses.add_rows(name, fragment.num_rows, known, reason, lost)
    if emptied := known.filter(pa.chunked_array(changed)):
        losses.add_rows(name, emptied.num_rows, emptied, reason, ["blob_data"])


def _sound_rows(
    name: str,
    table: LanceDataset,
    fragment: FragmentMetadata,
    sound: list[str],
    changed: list[pa.Array],
) -> Iterator[pa.RecordBatch]:
    """A fragment's rows with null for what is damaged. Adds to `changed` which payloads were."""
    for rows in read_rows(name, table, [fragment.id], sound):
        changed.append(changed_payloads(name, rows))
        values = dict(zip(sound, rows.columns, strict=True))
        if pc.any(changed[-1]).as_py():
            for column in ("blob_data", "checksum"):
                values[column] = pc.if_else(changed[-1], None, values[column])
        yield filled(table.schema, values, len(rows))
