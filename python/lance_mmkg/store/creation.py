"""Making an empty graph."""

from uuid import uuid4

import lance
import pyarrow as pa
from lance.commit import CommitConflictError

from lance_mmkg.errors import StoreError
from lance_mmkg.store.history import latest_record
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import keep_spare, manifest_path, past_unreadable
from lance_mmkg.store.probe import probe
from lance_mmkg.store.record import RECORDS, Record
from lance_mmkg.store.schema import FILE_FORMAT, MEDIA, TABLES, first_schema
from lance_mmkg.store.sealing import seal_manifest


def create_graph(location: Location, embedding_dim: int, model: str | None) -> bool:
    """Make the tables, then the first record. False if another writer made a graph first."""
    if location.folder:
        if location.folder.is_file():
            raise StoreError(f"{location.uri} is a file, and a graph is a folder")
        location.folder.mkdir(parents=True, exist_ok=True)
    with location.committing():
        if latest_record(location, mend=True) is not None:
            return False
        try:
            tables = {n: create_table(location, n, first_schema(n, embedding_dim)) for n in TABLES}
            probe(location, tables[MEDIA])
            pins = {name: table.version for name, table in tables.items()}
            record = Record(
                uuid4().hex,
                uuid4().hex,
                pins,
                embedding_dim,
                model,
                manifests={n: seal_manifest(location, n, table) for n, table in tables.items()},
                row_counts=dict.fromkeys(tables, 0),
            )
            lance.LanceDataset.commit(
                location.table_uri(RECORDS),
                lance.LanceOperation.Overwrite(record.as_schema(), []),
                read_version=0,
                max_retries=0,
                storage_options=location.storage_options,
            )
        except (OSError, StoreError):
            if location.find(RECORDS) is None:
                raise
            return False
        location.flush(RECORDS, [manifest_path(1)])
        for name, version in (pins | {RECORDS: 1}).items():
            keep_spare(location, name, version)
    return True


def create_table(location: Location, name: str, schema: pa.Schema) -> lance.LanceDataset:
    # An empty table is what a killed or concurrent creator leaves. Any other is someone's data.
    found = past_unreadable(location, name, None, lambda: location.find(name))
    if found is not None and found.count_rows():
        raise StoreError(f"{location.table_uri(name)} already holds rows, and is in no graph")
    try:
        return lance.write_dataset(
            schema.empty_table(),
            location.table_uri(name),
            mode="create" if found is None else "overwrite",
            data_storage_version=FILE_FORMAT,
            storage_options=location.storage_options,
        )
    except OSError as error:
        rival_made_it = found is None and location.find(name) is not None
        if not rival_made_it and not isinstance(error, CommitConflictError):
            raise
        return create_table(location, name, schema)
