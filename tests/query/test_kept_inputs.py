"""What an engine, a stream or a query keeps is what it was given."""

from datetime import UTC, date, datetime

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from lance_mmkg import CypherEngine, CypherQuery, MmkgError
from support.small_graph import config_of

CONFIG = config_of(["N"])
VALUES = CypherQuery("MATCH (n:N) RETURN n.v").with_config(CONFIG)
VIEWS = {
    "arrow": pa.table,
    "batch": pa.record_batch,
    "dataset": lambda columns: pyarrow.dataset.dataset(pa.table(columns)),
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("view", VIEWS)
def test_tables_do_not_follow_their_buffers(view):
    ids, values = np.arange(3), np.arange(3.0)
    tables = {"N": VIEWS[view]({"id": ids, "v": values})}
    engine, stream, result = (
        CypherEngine(CONFIG, tables),
        VALUES.stream(tables),
        VALUES.execute(tables),
    )
    ids[:], values[:] = 7, 7
    assert engine.execute("MATCH (n:N {id: 1}) RETURN n.v")[0].to_pylist() == [1]
    for rows in (stream.read_all(), result, engine.datasets["N"]):
        assert rows.columns[-1].to_pylist() == [0, 1, 2]


def test_sql_does_not_follow_the_buffer():
    import datafusion
    from lance_mmkg.sql import register

    values, context = np.arange(3), datafusion.SessionContext()
    register(context, CypherEngine(CONFIG, {"N": pa.table({"id": values})}))
    values[:] = 7
    assert context.sql("SELECT sum(id) AS total FROM n").to_pydict() == {"total": [3]}


def one_payload(data, kind):
    width = np.int64 if kind == pa.large_binary() else np.int32
    buffers = [None, pa.py_buffer(np.array([0, len(data)], width).tobytes()), pa.py_buffer(data)]
    return {"N": pa.table({"id": [1], "v": pa.Array.from_buffers(kind, 1, buffers)})}


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary()])
def test_payloads_do_not_follow_their_buffer(kind):
    data = bytearray(b"first")
    tables = one_payload(data, kind)
    engine, stream = CypherEngine(CONFIG, tables), VALUES.stream(tables)
    result = VALUES.execute(tables)
    data[:] = b"later"
    for rows in (stream.read_all(), result, engine.execute("MATCH (n:N) RETURN n.v")):
        assert rows[0].to_pylist() == [b"first"]


def test_read_only_payloads_are_not_copied():
    data = b"x" * 1000
    kept = CypherEngine(CONFIG, one_payload(data, pa.large_binary())).datasets["N"]
    assert kept["v"].chunk(0).buffers()[2].address == pa.py_buffer(data).address


def test_a_write_through_an_engines_dataset_does_not_move_the_engine(tmp_path):
    dataset = lance.write_dataset(pa.table({"id": [1, 2], "v": [1, 2]}), tmp_path)
    engine = CypherEngine(CONFIG, {"N": dataset})
    engine.datasets["N"].delete("id = 1")
    assert engine.execute("MATCH (n:N) RETURN n.v")[0].to_pylist() == [1, 2]


def test_parameters_do_not_follow_their_buffers(engine):
    vector, data = np.ones(2, np.float32), bytearray(b"a")
    given = {"vector": vector, "more": [pa.array(vector)], "data": memoryview(data)}
    stream = engine.stream("RETURN $p", {"p": given})
    query = CypherQuery("RETURN $p").with_config(CONFIG).with_parameter("p", given)
    vector[:], data[:] = 7, b"b"
    given["more"].clear()
    for rows in (stream.read_all(), query.execute({})):
        assert rows[0].to_pylist() == [{"vector": [1, 1], "more": [[1, 1]], "data": b"a"}]


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, None],
        [2**64 - 1, 1],
        [np.float16(1.5), 2],
        [pd.Timestamp(1), pd.Timestamp(2)],
        [[1, 2.5], None],
        [{"a": 1}, {"a": None}],
    ],
    ids=str,
)
def test_a_pandas_column_of_objects(values):
    frame = pd.DataFrame({"v": pd.Series(values, dtype=object)}).rename_axis("id")
    assert VALUES.execute({"N": frame})[0].to_pylist() == values


@pytest.mark.parametrize(
    "values",
    [
        [b"JPEG", "y.jpg"],
        [0.5, 2**53 + 1],
        [date(2026, 1, 1), datetime(2026, 1, 1, 12)],
        [datetime(2026, 1, 1), 3],
        [datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC)],
    ],
    ids=str,
)
def test_a_mixture_that_no_type_holds_is_refused(values):
    frame = pd.DataFrame({"id": [1, 2], "v": pd.Series(values, dtype=object)})
    with pytest.raises(MmkgError, match="table N row 1: v "):
        VALUES.execute({"N": frame})
