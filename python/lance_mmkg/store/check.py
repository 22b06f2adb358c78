"""Verifying one version of a graph."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.query.media_types import MediaTypes
from lance_mmkg.store.checksums import DamageError, file_crc, fragments_of
from lance_mmkg.store.inspection import Inspector
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import is_torn, manifest_path, spare_path
from lance_mmkg.store.record import FORMAT_VERSION, RECORDS, Record
from lance_mmkg.store.references import has_type, is_absent, references
from lance_mmkg.store.rows import repeats
from lance_mmkg.store.schema import TABLES, UNIQUE, typed_key_columns
from lance_mmkg.store.snapshot import Snapshot


@dataclass
class Loss:
    """Something that a repair could not bring back."""

    table: str
    description: str
    rows: int | None = None
    """How many rows lost something. None if not even that is known."""
    columns: list[str] = field(default_factory=list)
    """The columns that are now null in those rows. Empty if the whole rows are gone."""
    ids: list[str] = field(default_factory=list)
    """The rows' ids, as far as they are known. An edge is given as `source -TYPE-> target`."""


@dataclass
class CheckReport:
    """What `check` read, and what is wrong. After a repair, that is about the repaired version."""

    version: int
    ok: bool = True
    rows: dict[str, int] = field(default_factory=dict)
    payloads: int = 0
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    """The problems that a repair found and mended."""
    lost: list[Loss] = field(default_factory=list)
    incomplete_assets: dict[str, str] = field(default_factory=dict)
    """By id, the names of the assets that a repair left with something missing."""


def check_graph(base: Snapshot, inspector: Inspector) -> CheckReport:
    report = check_tables(base, inspector)
    report.problems[:0] = _record_problems(base)
    report.ok = not report.problems
    if not report.ok:
        base.raise_if_retired()
    return report


def check_tables(base: Snapshot, inspector: Inspector) -> CheckReport:
    report = CheckReport(base.version)
    keys = {}
    for name in TABLES:
        try:
            base.verify_manifest(name)
            table = base.table(name)
        except DamageError as error:
            report.problems.append(error.problem)
            continue
        fragments = fragments_of(table)
        report.rows[name] = sum(fragment.num_rows for fragment in fragments)
        sealed = base.record.format_version == FORMAT_VERSION
        findings = [inspector.inspect(name, table, fragment, sealed) for fragment in fragments]
        report.payloads += sum(found.payloads for found in findings)
        report.problems += [problem for found in findings for problem in found.problems]
        report.problems += changed_side_files(base.location, base.record, name).values()
        if not any(found.lost_deletions or found.lost_columns for found in findings):
            keys[name] = table.to_table(typed_key_columns(name))
    report.problems += _key_problems(base.record.types, keys)
    report.ok = not report.problems
    return report


def changed_side_files(location: Location, record: Record, name: str) -> dict[str, str]:
    """By path, the problem with each of a table's side files that has one."""
    problems = {}
    for path, crc in record.side_files.get(name, {}).items():
        if not location.files(name).contains(path):
            problems[path] = f"{name}: {path} is missing"
        elif file_crc(location, name, path) != crc:
            problems[path] = f"{name}: {path} has changed since it was written"
    return problems


def _record_problems(base: Snapshot) -> list[str]:
    """A record has its own checksum, and the rest of its manifest is compared with the spare."""
    location, path = base.location, manifest_path(base.version)
    try:
        stored = location.read(RECORDS, path)
    except FileNotFoundError:
        return [f"{RECORDS}: {path} is missing"]
    with suppress(FileNotFoundError):
        spare = location.read(RECORDS, spare_path(path))
        if stored != spare and not is_torn(spare):
            return [f"{RECORDS}: {path} differs from its spare copy"]
    return []


def _key_problems(types: MediaTypes, keys: dict[str, pa.Table]) -> Iterator[str]:
    for name, column in UNIQUE:
        if name in keys:
            values = keys[name][column]
            for value in values.filter(repeats(values)).unique().to_pylist():
                yield f"{name}: {column} {value!r} repeats"
    for name, rows in keys.items():
        if known := types.of_table(name):
            unknown = rows["type"].filter(pc.invert(has_type(rows, known))).cast(pa.string())
            for value in unknown.unique().to_pylist():
                yield f"{name}: the type {value!r} is not declared"
    for reference in references(types):
        name, column, nodes = reference.table, reference.column, reference.label.table
        if name in keys and nodes in keys:
            values = reference.among(keys[name])[column]
            dangling = values.filter(is_absent(values, reference.named_ids(keys[nodes])))
            for value in dangling.unique().to_pylist():
                yield f"{name}: {column} {value!r} {reference.problem}"
