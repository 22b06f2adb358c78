"""Tables and parameters as users really have them."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import lance
import lancedb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from lance_mmkg import CypherEngine, CypherQuery, GraphConfig, MmkgError, QueryError
from support.small_graph import config_of, rows_of

PEOPLE = pa.table(
    {
        "personId": ["a", "b", "c"],
        "fullName": ["Ann", "Bob", None],
        "photo": [b"A", b"B", None],
        "embedding": [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]],
    }
)
KNOWS = pa.table({"fromId": ["a", "b", "a", None], "toId": ["b", "c", "gone", "a"]})
PEOPLE_CONFIG = (
    GraphConfig.builder()
    .with_node_label("Person", "personId")
    .with_relationship("KNOWS", "fromid", "TOID")
    .build()
)
CONTAINERS = {
    "table": lambda table, folder: table,
    "chunks": lambda table, folder: pa.concat_tables([table[:1], table[:0], table[1:]]),
    "batch": lambda table, folder: pa.record_batch(table.to_pydict(), table.schema),
    "reader": lambda table, folder: table.to_reader(max_chunksize=1),
    "pyarrow dataset": lambda table, folder: pyarrow.dataset.dataset(table),
    "pandas": lambda table, folder: pd.DataFrame(table.to_pandas(types_mapper=pd.ArrowDtype)),
    "polars": lambda table, folder: pl.from_arrow(table),
    "lance": lambda table, folder: lance.write_dataset(table, folder),
    "lancedb": lambda table, folder: lancedb.connect(folder).create_table(
        "t", table.to_pylist() or None, schema=table.schema
    ),
}
HOP = CypherQuery(
    "MATCH (a:person)-[:knows]->(b) WHERE a.fullname STARTS WITH '' "
    "RETURN a.fullName, b.photo, visual_similarity(b, [0, 1]) > 0.9 AS Alike ORDER BY a.personId"
).with_config(PEOPLE_CONFIG)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_kind_of_table(tmp_path, container):
    wrap = CONTAINERS[container]
    result = HOP.execute(
        {"Person": wrap(PEOPLE, tmp_path / "p"), "KNOWS": wrap(KNOWS, tmp_path / "k")}
    )
    assert result.to_pydict() == {
        "a.fullName": ["Ann", "Bob"],
        "b.photo": [b"B", None],
        "Alike": [True, False],
    }


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_kind_of_empty_table(tmp_path, container):
    wrap = CONTAINERS[container]
    tables = {"Person": wrap(PEOPLE[:0], tmp_path / "p"), "KNOWS": wrap(KNOWS[:0], tmp_path / "k")}
    assert HOP.execute(tables).to_pydict() == {"a.fullName": [], "b.photo": [], "Alike": []}


def test_a_pandas_frame_with_its_own_types():
    frame = pd.DataFrame(
        {"id": [1, 2, 3], "kind": pd.Categorical(["z", "a", "z"], ["z", "a"]), "x": [0.5, None, 2]}
    )
    edges = pd.DataFrame({"_src": [1, 2, 3], "_dst": [2, 3, None]})  # The null makes these floats.
    engine = CypherEngine(config_of(["N"], ["E"]), {"N": frame[frame.id > 0], "E": edges})
    result = engine.execute("MATCH (a)-->(b) RETURN b.kind, b.x ORDER BY b.kind")
    assert rows_of(result) == [["a", None], ["z", 2.0]]


def test_a_large_lance_table_with_deleted_rows(tmp_path):
    dataset = lance.write_dataset(
        pa.table({"id": range(150_000)}), tmp_path, max_rows_per_file=7000
    )
    query = CypherQuery("MATCH (n:N) RETURN count(*), sum(n.id)").with_config(config_of(["N"]))
    assert rows_of(query.execute({"N": dataset})) == [[150_000, sum(range(150_000))]]
    dataset.delete("id % 3 = 0")
    kept = [n for n in range(150_000) if n % 3]
    assert rows_of(query.execute({"N": dataset})) == [[len(kept), sum(kept)]]

    filtered = lance.dataset(tmp_path, default_scan_options={"filter": "id < 3"})
    assert rows_of(query.execute({"N": filtered})) == [[2, 3]]


NOON = datetime(2026, 1, 1, 12)
# Each holds a low and a high value.
COLUMNS = [
    *(pa.array([-128, 127], kind) for kind in (pa.int8(), pa.int16(), pa.int32())),
    *(pa.array([0, 255], kind) for kind in (pa.uint8(), pa.uint32(), pa.uint64())),
    *(pa.array([-0.5, 1.5]).cast(kind) for kind in (pa.float16(), pa.float32())),
    *(pa.array(["B", "a" * 20], kind) for kind in (pa.large_utf8(), pa.string_view())),
    *(pa.array([b"a", b"b"], kind) for kind in (pa.binary(), pa.binary(1), pa.binary_view())),
    *(pa.array([NOON, NOON + timedelta(1)], pa.timestamp(unit)) for unit in ("s", "ms", "ns")),
    pa.array([NOON, NOON + timedelta(1)], pa.timestamp("us", "Asia/Tokyo")),
    *(pa.array([date(1969, 1, 1), date(2026, 1, 1)], kind) for kind in (pa.date32(), pa.date64())),
    pa.array([timedelta(seconds=-1), timedelta(2)], pa.duration("s")),
    pa.array([Decimal("-1.25"), Decimal("3.50")]),
    pa.array([False, True]),
    pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint8()), ["b", "a"]),
    pa.array([[1], [1, 2]], pa.large_list(pa.int32())),
    pa.array([[1, 2], [1, 3]], pa.list_(pa.int16(), 2)),
]


@pytest.mark.parametrize("values", COLUMNS, ids=lambda values: str(values.type))
def test_columns_of_every_type_compare_group_and_sort(values):
    low, high = values.to_pylist()
    column = pa.concat_arrays([values[1:], pa.nulls(1, values.type), values])
    engine = CypherEngine(config_of(["N"]), {"N": pa.table({"id": range(4), "v": column})})
    grouped = engine.execute("MATCH (n:N) RETURN n.v AS v, count(*) ORDER BY v")
    assert rows_of(grouped) == [[low, 1], [high, 2], [None, 1]]
    for test in ("= $v", "IN [$v]", ">= $v"):
        equal = engine.execute(
            f"MATCH (n:N) WHERE n.v {test} RETURN n.id ORDER BY n.id", {"v": high}
        )
        assert equal[0].to_pylist() == [0, 3], test
    same = engine.execute("MATCH (a:N), (b:N) WHERE a.v = b.v AND a.id < b.id RETURN a.id, b.id")
    assert rows_of(same) == [[0, 3]]


def test_columns_of_types_that_cypher_lacks_are_returned():
    table = pa.table(
        {"id": [1], "clock": [time(1)], "map": pa.array([{"a": 1}], pa.map_(pa.utf8(), pa.int8()))}
    )
    result = CypherEngine(config_of(["N"]), {"N": table}).execute(
        "MATCH (n:N) RETURN n.clock, n.map"
    )
    assert rows_of(result) == [[time(1), [("a", 1)]]]


def test_nanoseconds_are_returned_but_never_merged():
    values = pa.array([1, 2], pa.timestamp("ns"))
    engine = CypherEngine(config_of(["N"]), {"N": pa.table({"id": [0, 1], "v": values})})
    assert engine.execute("MATCH (n:N) RETURN n.v")[0].combine_chunks() == values
    with pytest.raises(QueryError):
        engine.execute("MATCH (n:N) RETURN collect(DISTINCT n.v)")


def test_a_uuid_finds_its_node():
    ids = pa.array([UUID(int=1), UUID(int=2)], pa.uuid())
    engine = CypherEngine(config_of(["N"]), {"N": pa.table({"id": ids, "n": [1, 2]})})
    assert rows_of(engine.execute("MATCH (n {id: $id}) RETURN n.n", {"id": UUID(int=2)})) == [[2]]


def test_narrow_integers_compute_as_cypher_integers():
    table = pa.table({"id": [1], "a": pa.array([127], pa.int8()), "b": pa.array([0], pa.uint64())})
    engine = CypherEngine(config_of(["N"]), {"N": table})
    result = engine.execute(
        "MATCH (n:N) RETURN n.a + n.a, n.b - 1, -n.a * n.a, n.b > -1, n.a = 383"
    )
    assert rows_of(result) == [[254, -1, -16129, True, False]]


@pytest.mark.parametrize(
    ("node_type", "edge_type"),
    [
        (pa.int32(), pa.int64()),
        (pa.uint64(), pa.int8()),
        (pa.large_utf8(), pa.string_view()),
        (pa.utf8(), pa.dictionary(pa.int8(), pa.utf8())),
        (pa.binary(), pa.large_binary()),
    ],
    ids=str,
)
def test_ids_of_different_widths_join(node_type, edge_type):
    def ids(values, kind):
        return pa.array(values).cast(kind)

    nodes = pa.table({"id": ids(["1", "2"], node_type), "name": ["one", "two"]})
    edges = pa.table({"_src": ids(["2"], edge_type), "_dst": ids(["1"], edge_type)})
    engine = CypherEngine(config_of(["N"], ["E"]), {"N": nodes, "E": edges})
    assert rows_of(engine.execute("MATCH (a)-->(b) RETURN a.name, b.name")) == [["two", "one"]]


def test_ids_that_repeat_across_labels_need_end_labels():
    tables = {
        "A": pa.table({"id": [1, 2], "name": ["a1", "a2"]}),
        "B": pa.table({"id": [1, 2], "name": ["b1", "b2"]}),
        "E": pa.table({"_src": [1], "_dst": [2]}),
    }
    builder = GraphConfig.builder().with_node_label("A", "id").with_node_label("B", "id")
    open_ended = CypherEngine(builder.with_relationship("E", "_src", "_dst").build(), tables)
    assert rows_of(open_ended.execute("MATCH (:A)-[:E]->(b:B) RETURN b.name")) == [["b2"]]
    with pytest.raises(QueryError, match="target_label"):
        open_ended.execute("MATCH (:A)-[:E]->(b) RETURN b.name")

    named = builder.with_relationship("E", "_src", "_dst", source_label="A", target_label="b")
    result = CypherEngine(named.build(), tables).execute("MATCH (a)--(b) RETURN a.name, b.name")
    assert sorted(rows_of(result)) == [["a1", "b2"], ["b2", "a1"]]


def test_the_engines_own_fields_never_hide_a_column():
    table = pa.table(
        {"id": [1], "_id": ["mine"], "_label": [2], "_row": [3], "Name": ["A"], "name": ["a"]}
    )
    engine = CypherEngine(config_of(["N"]), {"N": table})
    [[node, upper, lower]] = rows_of(engine.execute("MATCH (n:N) RETURN n, n.Name, n.name"))
    assert table.to_pylist()[0].items() <= node.items()
    assert (upper, lower) == ("A", "a")


@pytest.mark.parametrize(
    ("value", "due"),
    [
        *(
            (same, same)
            for same in [None, True, -(2**63), 1.5, "é\0", b"\0\xff", NOON, NOON.date()]
        ),
        *(
            (same, same)
            for same in [[], [1, None], [[1], []], {"a": [{"b": 1}]}, timedelta(1, 2, 3)]
        ),
        (NOON.replace(tzinfo=timezone(timedelta(hours=9))), NOON.replace(hour=3, tzinfo=UTC)),
        ((1, 2.5), [1.0, 2.5]),
        (bytearray(b"a"), b"a"),
        (memoryview(b"a"), b"a"),
        (pa.py_buffer(b"a"), b"a"),
        (np.int32(3), 3),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (np.arange(6)[::2], [0, 2, 4]),
        (np.arange(6, dtype=np.float32)[::-2], [5.0, 3.0, 1.0]),
        (np.array([1.5], ">f4"), [1.5]),
        (np.eye(2, dtype=np.float32), [[1.0, 0.0], [0.0, 1.0]]),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.datetime64("2026-01-01T12:00:00", "ns"), NOON),
        (pd.Timestamp(NOON), NOON),
        (pa.array([1, None]), [1, None]),
        (pa.chunked_array([["a"], ["b"]]), ["a", "b"]),
        (pa.scalar("a"), "a"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_parameters(engine, value, due):
    [[returned]] = rows_of(engine.execute("RETURN $p", {"p": value}))
    assert returned == due
    assert isinstance(returned, type(due))


def test_a_cached_plan_takes_new_values_and_types(engine):
    query = "MATCH (p:Person) WHERE p.age IN $ages RETURN p.id ORDER BY p.id LIMIT $n"
    for ages, n, due in [
        ([30], 5, ["p2"]),
        ([50.0, 30.0], 1, ["p1"]),
        ([], 1, []),
        ([30, 50], 2, ["p1", "p2"]),
    ]:
        assert engine.execute(query, {"ages": ages, "n": n})[0].to_pylist() == due


def test_unusable_inputs_are_named(engine):
    circular = []
    circular.append(circular)
    for value in (object(), 2**64, circular, {1: 2}):
        with pytest.raises(MmkgError, match="odd"):
            engine.execute("RETURN $odd", {"odd": value})
    with pytest.raises(MmkgError, match="table Person is a list"):
        HOP.execute({"Person": [1]})
    with pytest.raises(MmkgError, match="no table was given"):
        HOP.execute({"Person": PEOPLE})
    with pytest.raises(MmkgError, match="personId"):
        HOP.execute({"Person": PEOPLE.drop_columns("personId"), "KNOWS": KNOWS})
