from datetime import datetime, timedelta
from pathlib import Path

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.store import DuplicateAssetError
from support.rows import DIM, assert_holds, asset, column

EPOCH = datetime(1970, 1, 1)


def node(**changes):
    return {"id": "n", "type": "IMAGE", "start_time": 1.5, "end_time": 1.5, **changes}


def edge(source, target, kind):
    return {"source_id": source, "target_id": target, "type": kind}


def stored(graph, node_id):
    rows = graph.table("MediaNodes").to_table(blob_handling="all_binary").to_pylist()
    return next(row for row in rows if row["id"] == node_id)


def test_one_append_is_one_version_of_plain_lance_tables(empty):
    assert empty.append(**asset("a")) == empty.version == 2
    assert_holds(empty, "a")
    media = lance.dataset(f"{empty.uri}/MediaNodes.lance")
    assert media.count_rows() == 4
    assert media.schema.field("type").type == pa.dictionary(pa.int8(), pa.string())
    assert media.schema.field("embedding").type == pa.list_(pa.float32(), DIM)
    assert media.schema.field("start_time").type == pa.timestamp("us")


def test_omitted_columns_are_null(empty):
    empty.append([node()])
    row = stored(empty, "n")
    assert [row[c] for c in ("blob_data", "embedding", "metadata", "text")] == [None] * 4


ROWS = [
    node(id="m", blob_data=b"", embedding=None, metadata=None),
    node(blob_data=b"jpeg", embedding=[0.5] * DIM, metadata={"codec": "x", "resolution": "2x2"}),
]


@pytest.mark.parametrize(
    "form",
    [
        list,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        lambda rows: pa.Table.from_pylist(rows).to_pydict(),
        lambda rows: pa.Table.from_pylist([rows[1], *rows]).slice(1),
        lambda rows: pd.DataFrame(rows, index=[7, 3]).astype({"type": "category"}),
        pl.DataFrame,
    ],
)
def test_every_form_of_rows_stores_the_same(empty, form):
    empty.append(form(ROWS))
    row = stored(empty, "n")
    assert (row["blob_data"], row["embedding"]) == (b"jpeg", [0.5] * DIM)
    assert row["metadata"] == {"resolution": "2x2", "codec": "x", "source_url": None}
    assert (stored(empty, "m")["blob_data"], stored(empty, "m")["metadata"]) == (b"", None)


def test_a_key_that_only_later_rows_have_is_kept(empty):
    empty.append([node(id="m"), node(text="hello")])
    assert stored(empty, "n")["text"] == "hello"


@pytest.mark.parametrize(
    "time",
    [
        [1.5],
        [timedelta(seconds=1.5)],
        [EPOCH + timedelta(seconds=1.5)],
        pa.array([1500], pa.timestamp("ms", "UTC")),
        pa.array([1_500_000_001], pa.timestamp("ns")),
    ],
)
def test_times_are_offsets_from_the_epoch(empty, time):
    empty.append({"id": ["n"], "type": ["IMAGE"], "start_time": time, "end_time": time})
    assert stored(empty, "n")["start_time"] == EPOCH + timedelta(seconds=1.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"media": [node(), node(id="a-f1")]}, "MediaNodes row 1: id 'a-f1' is already in"),
        ({"media": [node(), node(id="m"), node()]}, "MediaNodes row 2: id 'n' repeats row 0"),
        ({"media": [node(), node(id=None)]}, "row 1 .* id is missing"),
        ({"media": [node(), node(id="m", end_time=1.0)]}, r"row 1 \(id 'm'\): end_time is before"),
        ({"media": [node(), node(id="m", embedding=[1.0])]}, "row 1 .* has 1 dimensions.* has 8"),
        ({"media": [node(), node(id="m", embedding=[np.nan] * DIM)]}, "row 1 .* NaN"),
        ({"media": [node(embedding=[1e99] * DIM)]}, "row 0 .* infinite"),
        ({"media": [node(type="FRAME")]}, "row 0 .* 'FRAME' is not one of IMAGE"),
        ({"media": [node(start_time=float("nan"))]}, "start_time is not a finite number"),
        ({"media": [node(text=1)]}, "row 0 .* text .* give text"),
        ({"media": [node(blob_data="photo.jpg")]}, "give the bytes themselves"),
        ({"media": [node(metadata={"fps": "25"})]}, "no field 'fps'"),
        ({"media": [node(embeding=None)]}, "did you mean 'embedding'"),
        ({"media": [node(rating=1)]}, "add it with add_columns"),
        ({"media": [{"id": "n", "type": "IMAGE"}]}, "lack the column 'start_time'"),
        ({"media": node()}, "one value for each row"),
        ({"media": "frames.csv"}, "cannot read the rows for MediaNodes"),
        (
            {"temporal_edges": [edge("a-f0", "b-f0", "NEXT_FRAME"), edge("a-f0", "x", "PART_OF")]},
            "TemporalEdges row 1: target_id 'x' is not an id in MediaNodes",
        ),
        ({"semantic_edges": [edge("a-p", "b-p", "CONTAINS")]}, "source_id 'a-p' is not an id"),
        ({"semantic_edges": [edge("a-f0", "a-f1", "CONTAINS")]}, "not an id in Entities"),
        ({"entities": asset("a")["entities"]}, "Entities row 0: id 'a-p' is already"),
        ({"assets": [{"id": "a", "name": "x"}]}, "Assets row 0: id 'a' is already"),
    ],
)
def test_bad_rows_are_named_and_nothing_is_stored(graph, rows, message):
    files = set(Path(graph.uri).rglob("*"))
    with pytest.raises(InvalidInputError, match=message):
        graph.append(**{"media": [node(id="good")], **rows})
    assert not graph.refresh()
    assert set(Path(graph.uri).rglob("*")) == files


def test_edges_may_join_stored_and_new_nodes(graph):
    graph.append([node()], [edge("n", "a-f0", "NEXT_FRAME")], [edge("n", "b-p", "APPEARS_IN")])
    assert "n" in column(graph, "SemanticEdges", "source_id")
    assert graph.check().ok


def test_known_content_names_the_stored_asset(graph):
    again = asset("c") | {"assets": [{"id": "c", "name": "copy.mp4", "content_hash": "hash-b"}]}
    with pytest.raises(DuplicateAssetError) as caught:
        graph.append(**again)
    assert caught.value.asset_id == graph.find_asset("hash-b") == "b"
    assert graph.find_asset("hash-c") is None


def test_assets_with_no_hash_are_not_duplicates(empty):
    empty.append(assets=[{"id": "x", "name": "x"}, {"id": "y", "name": "y"}])
    empty.append(assets=[{"id": "z", "name": "z"}])
    assert empty.assets()["ingested_at"].null_count == 0
    assert empty.assets().num_rows == 3


def test_ids_are_text_whatever_they_hold(graph):
    ids = ["x' OR 1=1 --", '"', "日本語", ""]
    graph.append([node(id=id_, asset_id=id_, blob_data=id_.encode()) for id_ in ids])
    assert graph.payloads(ids) == [id_.encode() for id_ in ids]
    graph.remove(*ids)
    assert_holds(graph, "ab")


def test_appending_nothing_makes_no_version(graph):
    assert graph.append() == graph.append([], entities=pa.table({"id": []})) == 3
    assert graph.payloads([]) == []


def test_added_columns_take_values_and_default_to_null(graph):
    graph.add_columns("MediaNodes", pa.field("rating", pa.int32()))
    graph.append([node(rating=5)])
    graph.append(**asset("c"))
    graph.compact()
    assert [stored(graph, id_)["rating"] for id_ in ("a-f0", "n", "c-f0")] == [None, 5, None]


def test_unknown_tables_and_nodes_are_named(graph):
    with pytest.raises(NotFoundError, match="no table 'Media'; there are MediaNodes"):
        graph.table("Media")
    with pytest.raises(NotFoundError, match="'nope'"):
        graph.payloads(["a-f0", "nope"])


def test_validation_reads_stored_ids_only_once(empty):
    ids = np.random.default_rng(0).bytes(16 * 20_000).hex()
    empty.append([node(id=ids[start : start + 32]) for start in range(0, len(ids), 32)])
    empty.append([node(id="first")])
    empty.table("MediaNodes").io_stats_incremental()
    empty.append([node()], [edge("n", ids[:32], "NEXT_FRAME")])
    assert 0 < empty.table("MediaNodes").io_stats_incremental().read_bytes < len(ids) / 10
