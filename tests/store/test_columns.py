"""A column that `add_columns` accepts breaks nothing."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.query.results import to_json_rows
from support.rows import assert_holds, asset, column
from support.server import running

NOON = datetime(2026, 1, 1, 12)
TEXT, INT = pa.string(), pa.int32()
TYPES = [
    (pa.bool_(), True),
    *((kind, 1) for kind in (pa.int8(), pa.uint64(), pa.float16(), pa.float64())),
    *((kind, "é") for kind in (TEXT, pa.large_string(), pa.string_view())),
    *((kind, b"\0") for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))),
    *((kind, date(2026, 1, 1)) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), NOON) for unit in ("s", "ns")),
    *((pa.timestamp("ms", zone), NOON.replace(tzinfo=UTC)) for zone in ("Asia/Tokyo", "+02:00")),
    *((kind, time(1, 2, 3)) for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("ns"))),
    (pa.list_(pa.time64("us")), [time(1), None]),
    (pa.duration("ns"), timedelta(1)),
    *((kind, Decimal("1.50")) for kind in (pa.decimal128(5, 2), pa.decimal256(50, 2))),
    (pa.dictionary(pa.int8(), TEXT), "a"),
    (pa.dictionary(pa.int8(), pa.date32()), date(2026, 1, 1)),
    (pa.list_(pa.field("x", INT, nullable=False)), [1, None]),
    (pa.large_list(pa.list_(pa.list_(TEXT))), [[["a"], []], None]),
    (pa.list_(pa.dictionary(pa.int8(), TEXT)), ["a"]),
    (pa.list_(pa.float32(), 2), [1, None]),
    (pa.list_(pa.struct({"key": TEXT, "values": pa.list_(INT)})), [{"key": "a", "values": [1]}]),
    (pa.struct([pa.field("a b", INT, nullable=False), ("A B", TEXT)]), {"a b": None, "A B": "a"}),
    (pa.uuid(), UUID(int=1)),
    (pa.bool8(), True),
    (pa.fixed_shape_tensor(pa.float32(), [1, 2]), [1, 2]),
]
NAMES = [
    *("a b", " a", "a\nb", 'a"b', "a'b", "a+b", "a[0]", "$a", "1", "select", "NULL", "é", "😀"),
    *("labels", "label", "similarity", "video_id", "chunks", "self", "rowid", "n"),
]
COLUMNS = [
    *((pa.field(f"c{n}", kind), value) for n, (kind, value) in enumerate(TYPES)),
    *((pa.field(name, INT), 1) for name in NAMES),
    (pa.field("mask", pa.large_binary(), metadata={"lance-encoding:blob": "true"}), b"mask"),
    (pa.field("notes", TEXT, metadata={"lance-encoding:compression": "zstd", "by": "me"}), "a"),
]
VALUES = {field.name: value for field, value in COLUMNS}
ROWS = {
    "MediaNodes": ("media", {"id": "n", "type": "IMAGE", "start_time": 0, "end_time": 0}),
    "TemporalEdges": ("temporal_edges", {"source_id": "n", "target_id": "a-f0", "type": "PART_OF"}),
    "SemanticEdges": ("semantic_edges", {"source_id": "n", "target_id": "e", "type": "CONTAINS"}),
    "Entities": ("entities", {"id": "e", "type": "OBJECT", "name": "e"}),
    "Assets": ("assets", {"id": "z", "name": "z"}),
}


def assert_answers(graph):
    for pattern in ("(x:Media)", "(x:Entity)", "(x:Asset)", "()-[x]->()", "x = ()-->()"):
        json.dumps(to_json_rows(graph.query(f"MATCH {pattern} RETURN x")))
    assert "c0" in graph.query("MATCH (x:Frame {id: 'n'}) RETURN keys(x)")[0][0].as_py()
    for name, value in VALUES.items():
        query = f"MATCH (x:Frame) WHERE x.`{name}` IS NOT NULL RETURN x.id, x.`{name}`"
        ids, values = graph.query(query).columns
        due = value.bytes if isinstance(value, UUID) else value
        assert (ids.to_pylist(), values.to_pylist()) == (["n"], [due]), name
    assert graph.check().problems == []


def test_every_accepted_type_and_name_in_every_table(graph):
    for table in ROWS:
        graph.add_columns(table, *(field for field, _ in COLUMNS))
    graph.append(**asset("c"))
    graph.append(**{argument: [row | VALUES] for argument, row in ROWS.values()})
    assert_answers(graph)
    with graph.transaction() as writes:
        writes.set_text({"n": "a caption"})
    graph.tag("Ada", node_ids=["n"])
    graph.remove("b")
    graph.compact(timedelta(0))
    assert_answers(MediaGraph.open(graph.uri))
    with running(graph) as client:
        assert [v["video_id"] for v in client.get("/videos").json()["videos"]] == ["a", "c", "z"]
        assert client.get("/videos/z/timeline").json()["chunks"] == []
        assert client.post("/query", json={"query": "MATCH (n) RETURN n"}).status_code == 200


def test_keys_and_properties_take_values_that_cypher_has_no_literal_for(empty):
    values = {
        "opens": pa.array([time(9, 30), None], pa.time32("s")),
        "shot": pa.array([1, None], pa.timestamp("ns")),
        "hash": pa.array([2**64 - 1, None], pa.uint64()),
    }
    empty.add_columns("Assets", *(pa.field(name, array.type) for name, array in values.items()))
    empty.append(assets={"id": ["a", "b"], "name": ["a", "b"], **values})
    rows = empty.query("MATCH (a:Asset) RETURN keys(a) AS k, properties(a) AS p ORDER BY a.id")
    assert [values.keys() & keys for keys in rows["k"].to_pylist()] == [set(values), set()]
    first, second = ([row["p"].get(name) for name in values] for row in to_json_rows(rows))
    assert first == ["09:30:00", "1970-01-01T00:00:00.000000001", 2**64 - 1]
    assert second == [None] * 3


def test_categories_outgrow_their_index_type(empty):
    empty.add_columns("Assets", pa.field("camera", pa.dictionary(pa.int8(), TEXT)))
    names = [str(n) for n in range(300)]
    for part in (names[:100], names[100:]):
        empty.append(assets={"id": part, "name": part, "camera": part})
    empty.compact()
    assert empty.query("MATCH (a:Asset) RETURN a.camera")[0].to_pylist() == names


@pytest.mark.parametrize(
    "field",
    [
        *(pa.field(name, INT) for name in ("TEXT", "_row", "a.b", "", "a`b", "*", "a\0b")),
        *(
            pa.field("c", kind)
            for kind in (
                pa.null(),
                pa.binary(0),
                pa.decimal32(5, 2),
                pa.timestamp("s", "Mars/Olympus"),
                pa.month_day_nano_interval(),
                pa.map_(TEXT, TEXT),
                pa.list_(pa.map_(TEXT, TEXT)),
                pa.list_(TEXT, 2),
                pa.list_(INT, 0),
                pa.list_(pa.struct({"a": INT}), 2),
                pa.list_(pa.struct({"a": pa.list_(pa.list_(INT))})),
                pa.list_view(INT),
                pa.struct([]),
                pa.struct([("a", INT), ("a", INT)]),
                pa.struct({"a`b": INT}),
                pa.dense_union([pa.field("a", INT)]),
                pa.run_end_encoded(INT, TEXT),
                pa.json_(),
            )
        ),
        pa.field("c", TEXT, metadata={"lance-encoding:blob": "true"}),
        pa.field("c", TEXT, metadata={"lance-encoding:compression": "rar"}),
        "rating",
    ],
    ids=repr,
)
def test_a_column_that_cannot_work_is_refused(empty, field):
    with pytest.raises(InvalidInputError):
        empty.add_columns("MediaNodes", pa.field("fine", INT), field)
    assert not empty.refresh() and empty.version == 1


@pytest.mark.parametrize("write", [lambda g: g.append(), lambda g: g.compact(timedelta(0))])
def test_columns_that_stopped_all_writes_in_the_first_release_are_dropped(graph, write):
    fields = [("a`b", INT), ("rating", INT), ("exif", pa.map_(TEXT, TEXT))]
    fields += [("empty", pa.struct([]))]
    for table in ("MediaNodes", "Assets"):
        graph._commit(lambda d, t=table: d.change(t, lambda h: h.add_columns(pa.schema(fields))))
    assert graph.query("MATCH (n:Clip) RETURN n.id").num_rows == graph.assets().num_rows == 2
    assert graph.check().ok
    write(graph)
    graph.append(**asset("c"))
    assert graph.table("MediaNodes").schema.names[-2:] == ["checksum", "rating"]
    assert column(graph, "Assets", "rating") == [None] * 3
    assert_holds(graph, "abc")
