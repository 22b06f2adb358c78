"""`graph.table()` is for reading."""

import pickle
from copy import copy
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from lance.fragment import write_fragments
from lance.optimize import Compaction
from lance_mmkg.errors import StoreError
from support.rows import assert_holds

# A method that a later Lance adds fails the first test, until it is refused or listed here.
READING = """
    all_files base_paths branches centroids checkout_latest checkout_version config count_rows
    count_versions data_storage_version deep_clone delta describe_indices
    explain_cleanup_old_versions explain_expire_versions filter fragment_ids from_pydantic_model
    get_fragment get_fragments get_ivf_model get_row_addresses get_transactions get_version
    has_index has_stable_row_ids head index_statistics initial_storage_options io_stats_incremental
    io_stats_snapshot join join_asof lance_schema latest_storage_options latest_version
    list_indices max_field_id mem_wal_index_details metadata of partition_expression prewarm_index
    read_blob_ranges read_blobs read_transaction remap_row_addrs replace_schema sample scanner
    schema schema_metadata session shallow_clone slice sort_by sql stats storage_options_accessor
    tags take take_blobs to_batches to_pandas to_table tracked_files uri validate version
    version_refs versions
"""


def test_every_method_reads_or_refuses(graph):
    table = graph.table("Entities")
    for name in {name for name in dir(table) if not name.startswith("_")} - set(READING.split()):
        with pytest.raises(StoreError, match="read-only"):
            getattr(table, name)()


def test_the_engines_tables_refuse_too(graph):
    for table in graph.engine.datasets.values():
        with pytest.raises(StoreError, match="read-only"):
            table.delete("true")
    assert_holds(graph, "ab")


@pytest.mark.parametrize(
    "handle",
    [
        lambda table: table,
        copy,
        lambda table: pickle.loads(pickle.dumps(table)),
        lambda table: table.checkout_version(table.version - 1),
    ],
)
def test_no_way_of_writing_is_acknowledged(graph, handle):
    table = handle(graph.table("Entities"))
    rows, head = table.to_table(), table.latest_version
    assert isinstance(table, lance.LanceDataset) and rows.num_rows
    append = lance.LanceOperation.Append(write_fragments(rows, table))
    for write in (
        lambda: table.insert(rows),
        lambda: table.add_columns(pa.field("x", pa.int8())),
        lambda: table.optimize.compact_files(),
        lambda: table.cleanup_old_versions(timedelta(0)),
        lambda: table.tags.delete(next(iter(table.tags.list()))),
        lambda: lance.write_dataset(rows, table, mode="append"),
        lambda: lance.write_dataset(rows, table, mode="overwrite"),
        lambda: lance.LanceDataset.commit(table, append, table.version),
        lambda: Compaction.execute(graph.table("Entities"), {}),
    ):
        with pytest.raises((StoreError, OSError), match="read-only"):
            write()
    assert table.latest_version == head
    assert_holds(graph, "ab")
