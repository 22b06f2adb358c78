"""Writing a merged file again, from the files that it was merged from."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from lance import FragmentMetadata, LanceDataset
from lance.fragment import DataFile

from lance_mmkg.store.checksums import data_path, fragments_of, stored_checksum
from lance_mmkg.store.inspection import Inspector
from lance_mmkg.store.location import Location
from lance_mmkg.store.merging import write_fragment
from lance_mmkg.store.payloads import read_rows


class _Source(NamedTuple):
    table: LanceDataset
    fragment: FragmentMetadata
    is_sound: bool


def merged_again(
    location: Location, name: str, fragment: FragmentMetadata, inspector: Inspector, partly: bool
) -> DataFile | None:
    """A fragment's first file written anew, if kept versions still have its rows.

    With `partly`, some of them will do. The others are then rows of nulls, so that the fragment's
    later files still line up with it.
    """
    table, sources = _sources(location, name, fragment, inspector)
    if table is None or not (any if partly else all)(source.is_sound for source in sources):
        return None

    def rows() -> Iterator[pa.RecordBatch]:
        for earlier, source, is_sound in sources:
            if not is_sound:
                yield filled(table.schema, {}, source.num_rows)
                continue
            for batch in read_rows(name, earlier, [source.id]):
                values = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield filled(table.schema, values, len(batch))

    (written,) = write_fragment(table, rows()).files
    written.fields = fragment.files[0].fields  # Later files may have replaced some.
    return written


def filled(schema: pa.Schema, values: Mapping[str, pa.Array], rows: int) -> pa.RecordBatch:
    """Rows with null in the columns that `values` lacks."""
    columns = [values[f.name] if f.name in values else pa.nulls(rows, f.type) for f in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _sources(
    location: Location, name: str, merged: FragmentMetadata, inspector: Inspector
) -> tuple[LanceDataset | None, list[_Source]]:
    """The table version that a fragment was merged from, if it is kept, and the rows' places."""
    stored = stored_checksum(location, name, merged, data_path(merged.files[0].path))
    if not stored or not stored.origin:
        return None, []
    version, first, last = stored.origin
    table = None
    with suppress(OSError):
        table = location.find(name, version)
    if table is None:
        return None, []
    fragments = [fragment for fragment in fragments_of(table) if first <= fragment.id <= last]
    if sum(fragment.num_rows for fragment in fragments) != merged.physical_rows:
        return None, []
    sources = []
    for fragment in fragments:
        is_sound = not inspector.inspect(name, table, fragment, False).damage
        is_as_merged = len(fragment.files) == 1 and fragment.deletion_file is None
        earlier: list[_Source] = []
        if is_as_merged and not is_sound:
            _, earlier = _sources(location, name, fragment, inspector)
        sources += earlier or [_Source(table, fragment, is_sound)]
    return table, sources
