"""Reading payloads without the query engine."""

import zlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceDataset, LanceFragment

from lance_mmkg.errors import NotFoundError
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.schema import MEDIA
from lance_mmkg.store.snapshot import Snapshot

_BATCH_BYTES = 32 << 20

READ_AHEAD_BYTES = 2 * _BATCH_BYTES


def checksums(payloads: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The CRC-32 of each payload."""
    sums = [zlib.crc32(payload.as_buffer()) if payload.is_valid else None for payload in payloads]
    return pa.array(sums, pa.int64())


def rows_per_batch(media: LanceDataset | LanceFragment) -> int:
    """How many rows can be read with their payloads at once, in bounded memory."""
    sizes = pc.struct_field(media.to_table(columns=["blob_data"])["blob_data"], "size")
    return min(max(_BATCH_BYTES // (pc.max(sizes).as_py() or 1), 1), 2048)


def read_payloads(base: Snapshot, ids: Sequence[str]) -> list[bytes | None]:
    wanted = pa.array(ids, pa.string())
    rows = base.rows(MEDIA, "id", wanted)
    addresses = rows[ADDRESS].take(pc.index_in(wanted, rows["id"])).to_pylist()
    if None in addresses:
        raise NotFoundError(f"no media node has the id {ids[addresses.index(None)]!r}")
    blobs = base.table(MEDIA).read_blobs("blob_data", addresses=addresses, preserve_order=True)
    return [payload for _, payload in blobs]
