"""Lance datasets with a payload column in each of its encodings."""

import lance
import pyarrow as pa

BLOB = {"lance-encoding:blob": "true"}

# name: (type, field metadata, file format)
ENCODINGS = {
    "plain": (pa.large_binary(), None, "2.2"),
    "plain-32-bit": (pa.binary(), None, "2.2"),
    "blob-2.0": (pa.large_binary(), BLOB, "2.0"),
    "blob-2.1": (pa.large_binary(), BLOB, "2.1"),
    "blob-2.2": (pa.large_binary(), BLOB, "2.2"),
}


def with_payloads(columns, payloads, encoding):
    """An Arrow table of `columns` and a `blob_data` column."""
    kind, metadata, _ = ENCODINGS[encoding]
    field = pa.field("blob_data", kind, metadata=metadata)
    return pa.table(columns).append_column(field, pa.array(payloads, kind))


def write(uri, columns, payloads, encoding, **options):
    table = with_payloads(columns, payloads, encoding)
    return lance.write_dataset(table, uri, data_storage_version=ENCODINGS[encoding][2], **options)


def mapped_files():
    """(first address, end address, path) of each file that this process has mapped."""
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        entries = [line.split(maxsplit=5) for line in maps]
    return [
        (*(int(address, 16) for address in entry[0].split("-")), entry[5].strip())
        for entry in entries
        if len(entry) == 6
    ]
