"""Repairing damaged fragments: from the files they were merged from, or from what is left."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from lance import FragmentMetadata, LanceDataset
from lance.fragment import DataFile

from lance_mmkg.store.checksums import data_path, fragment_files, fragments_of, stored_checksum
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.inspection import Findings, Inspector, sound_columns
from lance_mmkg.store.losses import Losses, naming_columns
from lance_mmkg.store.merging import merge, write_fragment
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
        if file := _merged_again(edit.base, name, fragment, inspector):
            mended = replace(mended, files=[file, *fragment.files[1:]])
        if mended != fragment:
            edit.put_in_place(fragment.id, mended)
    edit.apply(draft)

    edit = TableEdit(draft.current, name)
    for fragment, found in damaged(edit.base):
        _keep_what_is_left(edit, fragment, found, losses)
    edit.apply(draft)


def _merged_again(
    base: Snapshot, name: str, fragment: FragmentMetadata, inspector: Inspector
) -> DataFile | None:
    """A fragment's first file written anew, if a kept version still has the rows' old files."""
    file = fragment.files[0]
    stored = stored_checksum(base.location, name, fragment, data_path(file.path))
    if not stored or not stored.origin:
        return None
    version, first, last = stored.origin
    try:
        earlier = base.location.find(name, version)
    except OSError:
        return None
    if earlier is None:
        return None
    sources = [source for source in fragments_of(earlier) if first <= source.id <= last]
    if sum(source.num_rows for source in sources) != fragment.physical_rows or any(
        inspector.inspect(name, earlier, source, False).damage for source in sources
    ):
        return None
    (written,) = merge(name, earlier, sources)[0].files
    written.fields = file.fields  # Some may have been replaced by the fragment's later files.
    return written


def _keep_what_is_left(
    edit: TableEdit, fragment: FragmentMetadata, found: Findings, losses: Losses
) -> None:
    name, table = edit.name, edit.base.table(edit.name)
    reason = f"{', '.join(fragment_files([fragment]))} was damaged"
    sound = sound_columns(name, table, found.lost_columns)
    known = pa.table({})
    if naming := [column for column in naming_columns(name) if column in sound]:
        known = pa.Table.from_batches(read_rows(name, table, [fragment.id], naming))
    # A node that belonged to an asset, and no longer said so, could never be removed with it.
    if found.lost_columns & {*REQUIRED[name], *(["asset_id"] if name == MEDIA else [])}:
        edit.dropped.append(fragment.id)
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
        columns = [values.get(f.name, pa.nulls(len(rows), f.type)) for f in table.schema]
        yield pa.RecordBatch.from_arrays(columns, schema=table.schema)
