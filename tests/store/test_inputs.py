"""What is handed to `append` is what is stored."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from io import StringIO
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lance_mmkg import payload_buffers
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store import transaction
from lance_mmkg.store.rows import Batch
from lance_mmkg.store.schema import schemas
from support.rows import DIM, column, payload

EPOCH = datetime(1970, 1, 1)
NOON = datetime(2026, 1, 1, 12)
TOKYO = ZoneInfo("Asia/Tokyo")
BIG = 2**53 + 1
NAN = float("nan")


def frames(count=2, **columns):
    times = {"start_time": [0.0] * count, "end_time": [1e9] * count}
    return {"id": [f"n{n}" for n in range(count)], "type": ["IMAGE"] * count} | times | columns


def read(target, values):
    """`values` as stored in a built-in column, given by name, or in a user's, given by type."""
    schema, name = schemas(2)["MediaNodes"], target
    if not isinstance(target, str):
        schema, name = schema.append(pa.field("mine", target)), "mine"
    rows = Batch(frames(len(values), **{name: values}), "MediaNodes", schema).rows
    rows.validate(full=True)
    return rows[name].to_pylist()


def masked(values, mask, dtype=None):
    return np.ma.array(values, dtype, mask=mask)


EXACT = [
    (pa.int64(), [BIG, NAN, None, 2.0, pd.NA], [BIG, None, None, 2, None]),
    (pa.int64(), pd.Series([BIG, None], dtype="Int64"), [BIG, None]),
    (pa.int64(), pd.Series([BIG, NAN], dtype=object), [BIG, None]),
    (pa.int64(), pl.Series([BIG, None], dtype=pl.Int128), [BIG, None]),
    (pa.int64(), masked([BIG, 0, 1, 2], [0, 0, 1, 0])[::2], [BIG, None]),
    (pa.int64(), np.array([1, 256], ">i4"), [1, 256]),
    (pa.int64(), np.arange(6)[::-2], [5, 3, 1]),
    (pa.int64(), pd.Series([0, 7], dtype="Sparse[int]"), [0, 7]),
    (pa.int64(), pd.Categorical([BIG, 1]), [BIG, 1]),
    (pa.int64(), [" 7 ", "", True, pa.scalar(3), np.int8(4)], [7, None, 1, 3, 4]),
    (pa.uint64(), [2**64 - 1, np.uint64(2**63), 1], [2**64 - 1, 2**63, 1]),
    (pa.float64(), [np.float16(1.5), 2, 2**60, Decimal("0.3")], [1.5, 2, 2**60, 0.3]),
    (pa.float32(), [float("inf"), 0.5], [float("inf"), 0.5]),
    (pa.decimal128(5, 2), [1, 0.1, "2.5"], [Decimal(1), Decimal("0.1"), Decimal("2.5")]),
    (pa.bool_(), [1, 0.0, "true", NAN, np.True_], [True, False, True, None, True]),
    (pa.binary(3), np.array([b"a\0\0", b"\0b\0"]), [b"a\0\0", b"\0b\0"]),
    (pa.date32(), [NOON.date(), datetime(2026, 1, 2)], [NOON.date(), date(2026, 1, 2)]),
    (pa.date32(), np.array(["2026-01-01", "NaT"], "M8[D]"), [NOON.date(), None]),
    (pa.timestamp("ns"), [pd.Timestamp(1), pd.NaT, NOON], [pd.Timestamp(1), None, NOON]),
    (pa.timestamp("us"), np.array(["2026-01-01T12"], "M8[h]"), [NOON]),
    (pa.timestamp("s"), [1_767_268_800], [NOON]),
    (
        pa.timestamp("us", "UTC"),
        [NOON.replace(tzinfo=TOKYO), NOON],
        [NOON.replace(hour=3, tzinfo=UTC), NOON.replace(tzinfo=UTC)],
    ),
    (pa.duration("ns"), [pd.Timedelta(1), timedelta(1)], [pd.Timedelta(1), timedelta(1)]),
    (pa.duration("us"), np.array([3], "m8[10ms]"), [timedelta(milliseconds=30)]),
    (pa.list_(pa.int64()), [[BIG, 1.0], np.arange(2), NAN, ()], [[BIG, 1], [0, 1], None, []]),
    (pa.list_(pa.int8()), [masked([1, 2], [0, 1]), np.ones(1)], [[1, None], [1]]),
    (pa.list_(pa.int8()), pa.array([[1], None], pa.list_view(pa.int64())), [[1], None]),
    (pa.dictionary(pa.int32(), pa.int64()), [5, None, 5], [5, None, 5]),
    (pa.uuid(), [UUID(int=0), None], [UUID(int=0), None]),
    ("text", np.array(["a\0b", "é"]), ["a\0b", "é"]),
    ("text", ["a", NAN, "", np.str_("b")], ["a", None, "", "b"]),
    ("text", np.array([NAN, NAN]), [None, None]),
    ("text", pl.Series(["b", None], dtype=pl.Categorical), ["b", None]),
    ("blob_data", np.array([b"a\0b", b"\0cd"]), [b"a\0b", b"\0cd"]),
    ("blob_data", [b"a\0", bytearray(b"b"), pa.py_buffer(b""), NAN], [b"a\0", b"b", b"", None]),
    ("blob_data", pl.Series([b"12345678"], dtype=pl.Object), [b"12345678"]),
    ("embedding", np.asfortranarray([[1, 2], [3, 4]], ">f8"), [[1, 2], [3, 4]]),
    ("embedding", masked([[1, 2], [NAN, 4]], [[0, 0], [1, 1]]), [[1, 2], None]),
    ("embedding", [np.ones(2, ">f4"), NAN, [1, 2.5], None], [[1, 1], None, [1, 2.5], None]),
    ("embedding", pa.array([[0, 0], None, [1, 2]], pa.list_(pa.int8(), 2))[1:], [None, [1, 2]]),
    ("embedding", pl.Series(np.eye(2)), [[1, 0], [0, 1]]),
    (
        "metadata",
        [{"codec": NAN}, NAN],
        [dict.fromkeys(["resolution", "codec", "source_url"]), None],
    ),
    ("id", [7, "a", 2**70, 8.0, np.int8(-1)], ["7", "a", str(2**70), "8", "-1"]),
    ("id", np.array([BIG, 1e15], np.int64), [str(BIG), "1000000000000000"]),
    ("id", [UUID(int=0)], ["00000000-0000-0000-0000-000000000000"]),
    ("asset_id", pd.Series([1, None]), ["1", None]),
    ("type", ["image", " Video_Clip"], ["IMAGE", "VIDEO_CLIP"]),
    ("type", pd.Categorical(["image"], ["unused", "image"]), ["IMAGE"]),
    ("type", pl.Series(["image"], dtype=pl.Enum(["unused", "image"])), ["IMAGE"]),
]


@pytest.mark.parametrize(("target", "values", "due"), EXACT, ids=lambda value: str(value)[:24])
def test_values_arrive_as_given(target, values, due):
    assert read(target, values) == due


@pytest.mark.parametrize(
    ("target", "values", "message"),
    [
        (pa.int64(), pd.Series([None, BIG]), "may have lost digits"),
        (pa.int64(), [1, 1.5], "1.5"),
        (pa.int8(), [1, 128], "128"),
        (pa.int8(), ["1", "0xFF"], "0xFF"),
        (pa.float64(), [0.5, BIG], f"would round {BIG}"),
        (pa.float64(), np.array([1, 2**63 - 1]), "would round"),
        (pa.float16(), [1, 2049], "would round 2049"),
        (pa.float32(), np.array([1, 1e39]), "infinite"),
        (pa.float64(), ["inf", "1e999"], "infinite"),
        (pa.list_(pa.float32()), [[1.0], [2.0, 1e39]], "infinite"),
        (pa.list_(pa.float32()), [[1.0], [0.5, 2**24 + 1]], "would round"),
        (pa.time32("s"), [time(1), 100_000], "no unit"),
        (pa.decimal128(5, 2), [1.5, 1.005], "data loss"),
        (pa.bool_(), [1, 5], "cannot take 5"),
        (pa.date32(), [NOON.date(), NOON], "not the time"),
        (pa.time64("us"), [time(1), time(1, tzinfo=UTC)], "time zone"),
        (pa.timestamp("us"), [NOON, pd.Timestamp(1)], "lose data"),
        (pa.timestamp("us"), [NOON, 1_700_000_000], "no unit"),
        (pa.timestamp("us"), [NOON, NOON.replace(tzinfo=TOKYO)], "time zone"),
        (pa.timestamp("us", "Asia/Tokyo"), [NOON.replace(tzinfo=UTC), NOON], "time zone"),
        (pa.int64(), [1, NOON], "cannot take the timestamp"),
        (pa.int64(), pd.Series([None, "2026"], dtype="period[Y]"), "cannot take"),
        ("blob_data", [b"JPEG", "y.jpg"], "'y.jpg'; give the bytes themselves"),
        ("blob_data", pd.Series([b"JPEG", "y.jpg"], dtype="category"), "give the bytes"),
        ("blob_data", np.array([b"abc", b"a\0\0"]), "ends in zero bytes"),
        ("text", ["a", b"b"], "give text"),
        ("text", ["a", object()], "cannot take the object"),
        ("text", ["a", "\ud800"], "surrogate"),
        ("embedding", masked(np.eye(2), [[0, 0], [0, 1]]), "holds a null"),
        ("embedding", [np.ones(2), masked([1, 2], [0, 1])], "holds a null"),
        ("id", [1, 1.5], "1.5"),
        ("id", [1, True], "give text"),
        ("id", np.array([1, 2**24], np.float32), "may have lost digits"),
        ("start_time", [1, True], "cannot take the bool"),
        ("start_time", [1, 1_700_000_000_000], "is in seconds"),
        ("start_time", ["1", "00:00:01:12"], "neither seconds nor hh:mm:ss"),
        ("start_time", ["1", "00:61:00"], "neither"),
        ("start_time", ["1", "1,500"], "neither"),
        ("start_time", ["1", " "], "is missing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_value_that_would_change_is_refused_by_its_row(target, values, message):
    with pytest.raises(InvalidInputError, match=f"row 1.*{message}"):
        read(target, values)


NUMBERS = st.one_of(
    st.none(),
    st.integers(-(2**65), 2**65),
    st.sampled_from([2**24, 2**53, 2**63, 2**64]).flatmap(lambda n: st.integers(n - 2, n + 2)),
    st.floats(allow_nan=False, width=32),
    st.decimals(-(10**20), 10**20, places=2),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(NUMBERS, min_size=1, max_size=3),
    st.sampled_from([pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.decimal128(30, 1)]),
)
def test_any_number_is_exact_or_refused(values, target):
    with suppress(InvalidInputError):
        for stored, value in zip(read(target, values), values, strict=True):
            # Between a float and a decimal, the float stands for its shortest text.
            if {type(stored), type(value)} == {float, Decimal}:
                assert np.float32(stored) == np.float32(value)
            else:
                assert stored == value


def test_the_first_bad_row_of_many_is_named():
    with pytest.raises(InvalidInputError, match=r"row 617 \(id 'n617'\)"):
        read(pa.int8(), [300 if n in (617, 900) else 1 for n in range(1000)])


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ([90, 1.5, np.int32(3), Decimal("2.25")], [90, 1.5, 3, 2.25]),
        (np.array([90], np.uint8), [90]),
        (["01:02:03", "1:02:03.5", "00:00:01,250", "25:00:00"], [3723, 3723.5, 1.25, 90_000]),
        (["02:03", "90:00", " 12 ", "1e-3"], [123, 5400, 12, 0.001]),
        (["1 days 00:00:01.500000", "1970-01-01 00:00:02"], [86_401.5, 2]),
        ([time(1, 2, 3), timedelta(seconds=4)], [3723, 4]),
        (pa.array([299_999_999], pa.duration("ns")), [0.3]),
    ],
)
def test_every_way_to_give_a_media_time(times, seconds):
    assert read("start_time", times) == [EPOCH + timedelta(seconds=s) for s in seconds]


def test_an_assets_times(empty):
    times = [1_767_268_800, 1_767_268_800.0, "2026-01-01T21:00:00+09:00", NOON]
    lengths = [90, "00:01:30", timedelta(seconds=90), "90"]
    empty.append(
        assets={"id": range(4), "name": [*"abcd"], "ingested_at": times, "duration": lengths}
    )
    assert column(empty, "Assets", "ingested_at") == [NOON.replace(tzinfo=UTC)] * 4
    assert column(empty, "Assets", "duration") == [90] * 4


CSV = "id,type,start_time,end_time,text\n1,image,00:00:01,2,\n2,video_clip,00:01:00,90,hi\n"


@pytest.mark.parametrize(
    "parse",
    [
        lambda text: pd.read_csv(StringIO(text)),
        lambda text: pd.read_csv(StringIO(text), index_col="id"),
        lambda text: pd.read_csv(StringIO(text), dtype="category"),
        lambda text: pl.read_csv(StringIO(text)),
        lambda text: pyarrow.csv.read_csv(pa.BufferReader(text.encode())),
    ],
)
def test_rows_from_a_csv_file(empty, parse):
    empty.append(parse(CSV), [{"source_id": 1, "target_id": 2, "type": "part_of"}])
    query = "MATCH (f:Frame)-[:PART_OF]->(c:Clip) RETURN f.id, c.start_time, c.end_time, c.text"
    [row] = empty.query(query).to_pylist()
    assert [*row.values()] == ["1", *(EPOCH + timedelta(seconds=s) for s in (60, 90)), "hi"]


def test_a_dict_of_dicts_is_not_read_as_its_keys(empty):
    with pytest.raises(InvalidInputError, match="one value for each row"):
        empty.append(pd.DataFrame(frames()).to_dict())


def test_numeric_ids_work_in_the_calls_that_take_ids(empty):
    rows = frames(id=[1, 2], asset_id=[7, 7], blob_data=[b"one", b"two"])
    empty.append(rows, assets=[{"id": 7, "name": "seven.mp4"}])
    assert empty.payloads(np.array([2, 1])) == [b"two", b"one"]
    with empty.transaction() as writes:
        writes.set_text({1: "first", 2: NAN})
    assert empty.query("MATCH (n:Frame) RETURN n.text ORDER BY n.id")[0].to_pylist() == [
        "first",
        None,
    ]
    assert empty.tag("Ada", node_ids=pd.Series([1, 2])).node_ids == ("1", "2")
    assert empty.tag("Bob", video_id=7).node_ids == ("1", "2")
    assert empty.resolve_asset(np.int64(7)) == "7"
    empty.remove(7)
    assert column(empty, "MediaNodes", "id") == []


def test_payload_buffers_can_be_stored_again(graph):
    found = graph.query("MATCH (n:Clip) RETURN n.blob_data ORDER BY n.id")[0]
    graph.append(frames(blob_data=payload_buffers(found)))
    assert graph.payloads(["n0", "n1"]) == [payload("a-clip"), payload("b-clip")]


def over(memory):
    """One value of Arrow text that is a view of `memory`."""
    offsets = pa.py_buffer(np.array([0, len(memory)], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(memory)])


@pytest.mark.parametrize("flush_bytes", [1, 1 << 20], ids=["written at once", "buffered"])
@pytest.mark.parametrize("form", [dict, pa.table, lambda rows: pl.DataFrame(pa.table(rows))])
def test_a_transaction_is_not_changed_by_a_reused_buffer(empty, monkeypatch, form, flush_bytes):
    monkeypatch.setattr(transaction, "FLUSH_BYTES", flush_bytes)
    empty.append(entities=[{"id": "e", "type": "OBJECT", "name": "e"}])
    vector, confidence, name = np.empty(DIM, np.float32), np.empty(1, np.float32), bytearray(1)
    with empty.transaction() as writes:
        for n in range(3):
            vector[:], confidence[:], name[:] = n, n, str(n).encode()
            vectors = pa.FixedSizeListArray.from_arrays(vector, DIM)
            blobs = over(name).cast(pa.large_binary())
            writes.append(form(frames(1, id=over(name), embedding=vectors, blob_data=blobs)))
            edge = {"source_id": over(name), "target_id": ["e"], "type": ["CONTAINS"]}
            writes.link(semantic_edges=form(edge | {"confidence": confidence}))
    assert column(empty, "MediaNodes", "embedding") == [[n] * DIM for n in range(3)]
    assert column(empty, "SemanticEdges", "confidence") == [0, 1, 2]
    assert empty.payloads([0, 1, 2]) == [b"0", b"1", b"2"]
    assert empty.check().ok


def test_a_stream_may_reuse_its_buffer(empty):
    times = np.empty(1)

    def batch(n):
        times[:] = n
        return pa.record_batch(frames(1, id=[n], start_time=times))

    empty.append(pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, range(3))))
    assert [time.second for time in column(empty, "MediaNodes", "start_time")] == [0, 1, 2]


def test_rows_that_are_written_at_once_are_not_copied(empty, monkeypatch):
    written, write_rows = [], transaction.write_rows
    monkeypatch.setattr(
        transaction, "write_rows", lambda *args: written.append(args[-1]) or write_rows(*args)
    )
    vectors = np.ones((2, DIM), np.float32)
    empty.append(frames(embedding=vectors))
    assert np.shares_memory(written[0]["embedding"].chunk(0).values.to_numpy(), vectors)
