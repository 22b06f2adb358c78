"""A Lance dataset as the engine's table source."""

import copy
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.fragment import DataFile

from lance_mmkg import _native
from lance_mmkg.query.vector_pages import vector_ranges

# Far below the 2 GiB that 32-bit offsets can address. Small batches also reuse memory, where
# large ones fault in new pages.
_BATCH_BYTES = 4 << 20
# A list of row offsets is parsed as SQL, so it is kept to a size that parses quickly.
_OFFSETS_PER_READ = 4096
# The kind of a format 2.2 blob that lies in the data file. Others lie in files of their own.
_INLINE_BLOB = 0


def readable_columns(dataset: lance.LanceDataset) -> list[str]:
    """Lance stores columns named `*` or with a backtick, and then cannot select them."""
    return [name for name in dataset.schema.names if name != "*" and "`" not in name]


class LanceSource:
    """One version of a Lance dataset, with blob columns of every encoding read as binary.

    Implements `_native.Source`.
    """

    def __init__(self, dataset: lance.LanceDataset) -> None:
        # Writing through a dataset object moves it to the new version; a copy stays put.
        self.dataset = copy.copy(dataset)

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns, as `scan` and `take` return them."""
        columns = readable_columns(self.dataset)
        return self.dataset.scanner(columns, blob_handling="all_binary").projected_schema

    @cached_property
    def num_rows(self) -> int:
        """The number of rows that are not deleted."""
        return self.dataset.count_rows()

    def scan(self, column: str, start: int, length: int) -> pa.Table:
        """One column of a range of rows."""
        return self._read(column, offset=start, limit=length)

    def take(self, column: str, rows: pa.UInt64Array) -> pa.Table:
        """One column of the given rows, which ascend and do not repeat."""
        if len(rows) == 0:
            return self.scan(column, 0, 0)
        # Lance's own take gives a blob's descriptor, and puts all rows in one batch.
        if column not in self._blob_columns and self.schema.field(column).type != pa.binary():
            return self.dataset.take(rows, [column])
        offsets = [str(row) for row in rows.to_pylist()]
        groups = range(0, len(offsets), _OFFSETS_PER_READ)
        lists = (",".join(offsets[first : first + _OFFSETS_PER_READ]) for first in groups)
        return pa.concat_tables(self._read(column, filter=f"_rowoffset IN ({x})") for x in lists)

    def locate(self, column: str, start: int, length: int) -> tuple[list[str], pa.Table] | None:
        """The local files and byte ranges of the payloads or vectors that are plain bytes."""
        kind = self.schema.field(column).type
        is_blob = column in self._blob_columns and kind == pa.large_binary()
        if not (is_blob or pa.types.is_fixed_size_list(kind)) or self._data_folder is None:
            return None
        described = [column] if is_blob else []
        rows = self.dataset.to_table(described, offset=start, limit=length, with_row_address=True)
        addresses = rows["_rowaddr"].to_numpy().astype(np.int64)
        position, size = _blob_ranges(rows[column]) if is_blob else np.zeros((2, length), np.int64)

        field_id = next(f.id() for f in self.dataset.lance_schema.fields() if f.name() == column)
        by_id = {fragment.id: fragment for fragment in self._fragments}
        paths: list[str] = []
        file_of_row = np.full(length, -1)
        firsts = np.flatnonzero(np.diff(addresses >> 32, prepend=-1)).tolist()
        for own in map(slice, firsts, [*firsts[1:], length]):
            file = _data_file(by_id[addresses[own.start] >> 32], field_id)
            if file is None or not (path := self._data_folder / file.path).is_file():
                continue
            file_of_row[own] = len(paths)
            paths.append(str(path))
            if not is_blob and (file.file_major_version, file.file_minor_version) >= (2, 1):
                index = file.column_indices[file.fields.index(field_id)]
                offsets = addresses[own] & 0xFFFFFFFF
                position[own], size[own] = vector_ranges(str(path), index, offsets)
        return paths, pa.table(
            {
                "file": pa.array(
                    file_of_row.clip(0), pa.uint32(), mask=(file_of_row < 0) | (size == 0)
                ),
                "position": pa.array(position, pa.uint64()),
                "size": pa.array(size, pa.uint64()),
            }
        )

    def for_user(self) -> lance.LanceDataset:
        """The dataset as `CypherEngine.datasets` gives it out."""
        return copy.copy(self.dataset)

    def table(self, earlier: "tuple[LanceSource, _native.Table] | None" = None) -> _native.Table:
        """The engine's table, with what an `earlier` one has loaded if that still holds."""
        if earlier is None or not self.extends(earlier[0]):
            return _native.Table(self)
        source, loaded = earlier
        return loaded if self.num_rows == source.num_rows else _native.Table(self, loaded)

    def extends(self, earlier: "LanceSource") -> bool:
        """Whether the rows of `earlier` are, unchanged, the first rows of this version."""
        return (
            self.dataset.uri == earlier.dataset.uri
            # Unlike Arrow's schema, Lance's tells a column from a new one of the same name.
            and self.dataset.lance_schema == earlier.dataset.lance_schema
            and self._fragments[: len(earlier._fragments)] == earlier._fragments
        )

    def _read(self, column: str, **selection: Any) -> pa.Table:
        return self.dataset.to_table(
            [column], blob_handling="all_binary", batch_size_bytes=_BATCH_BYTES, **selection
        )

    @cached_property
    def _fragments(self) -> list[lance.FragmentMetadata]:
        return [fragment.metadata for fragment in self.dataset.get_fragments()]

    @cached_property
    def _blob_columns(self) -> set[str]:
        """The columns that hold a blob at any depth."""
        described = self.dataset.scanner(readable_columns(self.dataset)).projected_schema
        return {
            field.name for field in described if field.type != self.schema.field(field.name).type
        }

    @cached_property
    def _data_folder(self) -> Path | None:
        uri = self.dataset.uri
        if uri.startswith("file:"):
            return Path(unquote(urlsplit(uri).path), "data")
        return None if "://" in uri else Path(uri, "data").expanduser().absolute()


def _blob_ranges(blobs: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The position and the size of each blob in its data file. The size is 0 if it is not there."""
    # The formats tell a null from an empty payload in different ways, which is left to Lance.
    position, size = (pc.struct_field(blobs, name).fill_null(0) for name in ("position", "size"))
    if "kind" in blobs.type.names:
        is_inline = pc.equal(pc.struct_field(blobs, "kind"), _INLINE_BLOB).fill_null(False)
        size = pc.if_else(is_inline, size, pa.scalar(0, size.type))
    return position.to_numpy(), size.to_numpy()


def _data_file(fragment: lance.FragmentMetadata, field_id: int) -> DataFile | None:
    """The file that holds a column of a fragment, if there is just one, in the dataset's folder."""
    files = [file for file in fragment.files if field_id in file.fields]
    is_plain = not fragment.overlays and len(files) == 1 and files[0].base_id is None
    return files[0] if is_plain else None
