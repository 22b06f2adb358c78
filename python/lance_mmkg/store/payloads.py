"""Payloads as writers, `check` and `compact` need them. Readers get theirs from the engine."""

import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceDataset, LanceFragment

from lance_mmkg.store.keys import ADDRESS, Keys
from lance_mmkg.store.schema import BLOB_METADATA, MEDIA
from lance_mmkg.store.snapshot import Snapshot

_BATCH_BYTES = 32 << 20

READ_AHEAD_BYTES = 2 * _BATCH_BYTES


def checksums(payloads: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The CRC-32 of each payload."""
    sums = [zlib.crc32(payload.as_buffer()) if payload.is_valid else None for payload in payloads]
    return pa.array(sums, pa.int64())


def changed_payloads(name: str, rows: pa.RecordBatch) -> pa.Array:
    """Whether each row has a payload other than the one that was written."""
    if name != MEDIA or "blob_data" not in rows.schema.names:
        return pa.repeat(False, len(rows))
    found, written = checksums(rows["blob_data"]), rows["checksum"]
    return pc.not_equal(found.fill_null(-1), written.fill_null(-1))


def read_rows(
    name: str, table: LanceDataset, ids: list[int], columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Some fragments' rows with their payloads, in order and in bounded memory."""
    fragments, batch_size = [LanceFragment(table, id_) for id_ in ids], None
    if name == MEDIA and (columns is None or "blob_data" in columns):
        places = table.scanner(["blob_data"], fragments=fragments).to_table()["blob_data"]
        largest = pc.max(pc.struct_field(places, "size")).as_py() or 1
        batch_size = min(max(_BATCH_BYTES // largest, 1), 2048)
    yield from table.scanner(
        columns,
        fragments=fragments,
        batch_size=batch_size,
        batch_readahead=1,
        io_buffer_size=READ_AHEAD_BYTES,
        blob_handling="all_binary",
    ).to_batches()


def read_columns(
    base: Snapshot, name: str, column: str, keys: Keys, columns: Sequence[str]
) -> pa.Table:
    """As `Snapshot.rows`, with the bytes of a blob column in the place of their description."""
    table = base.table(name)
    blobs = [c for c in columns if BLOB_METADATA in (table.schema.field(c).metadata or {}).items()]
    rows = base.rows(name, column, keys, [c for c in columns if c not in blobs])
    addresses = rows[ADDRESS].to_pylist() if blobs else []
    for blob in map(table.schema.field, blobs):
        found = table.read_blobs(blob.name, addresses=addresses, preserve_order=True)
        rows = rows.append_column(blob, pa.array([value for _, value in found], blob.type))
    return rows
