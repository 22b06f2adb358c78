"""Verifying one version of a graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceFragment

from lance_mmkg.errors import MediaError, needs_extra
from lance_mmkg.store.location import plain_message
from lance_mmkg.store.payloads import READ_AHEAD_BYTES, checksums, rows_per_batch
from lance_mmkg.store.schema import MEDIA, REFERENCES, TABLES, UNIQUE, key_columns
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.staged import repeats


@dataclass
class CheckReport:
    """What `check` read, and what it found wrong."""

    version: int
    ok: bool = True
    rows: dict[str, int] = field(default_factory=dict)
    payloads: int = 0
    problems: list[str] = field(default_factory=list)


def check_graph(base: Snapshot, decode: bool) -> CheckReport:
    report = CheckReport(base.version)
    keys = {}
    for name in TABLES:
        table = base.table(name)
        report.rows[name] = table.count_rows()
        read = [_check_fragment(name, part, decode, report) for part in table.get_fragments()]
        if all(read):
            keys[name] = table.to_table(key_columns(name))
    report.problems += _key_problems(keys)
    report.ok = not report.problems
    if not report.ok:
        base.raise_if_retired()
    return report


def _check_fragment(name: str, fragment: LanceFragment, decode: bool, report: CheckReport) -> bool:
    """Read every column of a fragment. False if it cannot be read."""
    try:
        scanner = fragment.scanner(
            batch_size=rows_per_batch(fragment) if name == MEDIA else None,
            batch_readahead=1,
            io_buffer_size=READ_AHEAD_BYTES,
            blob_handling="all_binary",
        )
        for rows in scanner.to_batches():
            if name == MEDIA:
                report.payloads += len(rows) - rows["blob_data"].null_count
                report.problems += _payload_problems(rows, decode)
    except (OSError, ValueError, RuntimeError) as error:
        files = ", ".join(file.path for file in fragment.data_files())
        report.problems.append(f"{name}: cannot read {files}: {plain_message(error)}")
        return False
    return True


def _payload_problems(rows: pa.RecordBatch, decode: bool) -> Iterator[str]:
    payloads = rows["blob_data"]
    sums = zip(checksums(payloads).to_pylist(), rows["checksum"].to_pylist(), strict=True)
    for id_, payload, (found, written) in zip(rows["id"].to_pylist(), payloads, sums, strict=True):
        if found != written:
            yield f"{MEDIA} {id_!r}: the payload has changed since it was written"
        elif decode and payload.is_valid:
            with needs_extra("ingest"):
                from lance_mmkg.media.payloads import verify_payload
            try:
                verify_payload(memoryview(payload.as_buffer()))
            except MediaError as error:
                yield f"{MEDIA} {id_!r}: the payload does not decode: {error}"


def _key_problems(keys: dict[str, pa.Table]) -> Iterator[str]:
    for name, column in UNIQUE:
        if name in keys:
            values = keys[name][column]
            for value in values.filter(repeats(values)).unique().to_pylist():
                yield f"{name}: {column} {value!r} repeats"
    for name, column, target in REFERENCES:
        if name in keys and target in keys:
            values = keys[name][column]
            dangling = values.filter(pc.invert(pc.is_in(values, keys[target]["id"])))
            for value in dangling.unique().to_pylist():
                yield f"{name}: {column} {value!r} is not an id in {target}"
