"""Results as JSON values and as JSON text."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, GraphConfig, json_text
from lance_mmkg.query.results import payload_buffers, payload_size, to_json_rows, with_vector_sizes

EXACT = "12345678901234567890.0000000001"

CASES = {
    "decimal": (pa.array([Decimal(EXACT), Decimal("1e-10")]), [EXACT, "0.0000000001"]),
    "id": (pa.array([b"\x00\xff", b""], pa.binary()), ["00ff", ""]),
    "fixed id": (pa.array([b"ab", b"cd"], pa.binary(2)), ["6162", "6364"]),
    "payload": (pa.array([b"abc", b""], pa.large_binary()), [{"bytes": 3}, {"bytes": 0}]),
    "float": (pa.array([0.5, float("nan"), -float("inf")], pa.float32()), [0.5, None, None]),
    "integer": (pa.array([2**63 - 1, 0]), [2**63 - 1, 0]),
    "text": (pa.array(['"é"\n', ""]).dictionary_encode(), ['"é"\n', ""]),
    "time": (pa.array([datetime(1970, 1, 1, 0, 0, 1)]), ["1970-01-01T00:00:01"]),
    "nanoseconds": (
        pa.array([1, 1000, 10**9], pa.timestamp("ns", "UTC")),
        [f"1970-01-01T00:00:0{rest}+00:00" for rest in ("0.000000001", "0.000001", "1")],
    ),
    "time of day": (pa.array([1], pa.time64("ns")), ["00:00:00.000000001"]),
    "brief": (pa.array([1], pa.duration("ns")), [1e-9]),
    "date": (pa.array([date(2020, 2, 29)]), ["2020-02-29"]),
    "duration": (pa.array([timedelta(milliseconds=1500)]), [1.5]),
    "vector": (pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)), [[1, 2], None, [3, 4]]),
    "empty": (pa.array([{}, None], pa.struct([])), [{}, None]),
    "map": (
        pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        [[{"key": "k", "value": 1}], []],
    ),
}


@pytest.mark.parametrize("piece_bytes", [12, 100, 1 << 20])
@pytest.mark.parametrize(("array", "values"), CASES.values(), ids=CASES)
def test_a_value_is_the_same_at_any_depth_and_in_pieces(monkeypatch, piece_bytes, array, values):
    monkeypatch.setattr(json_text, "_PIECE_BYTES", piece_bytes)
    array = pa.concat_arrays([array[:1], array, pa.nulls(1, array.type)])[1:]
    values = [*values, None]
    structs = pa.StructArray.from_arrays([array], ["v"])
    lists = pa.ListArray.from_arrays(
        [0, 0, 0, len(array)], structs, mask=pa.array([True, False, False])
    )
    for column, expected in ((array, values), (lists, [None, [], [{"v": v} for v in values]])):
        table = pa.table({"c": pa.chunked_array([column, column[:0], column])})
        rows = [{"c": value} for value in expected * 2]
        assert to_json_rows(table) == rows
        assert json.loads(b"".join(json_text.json_rows(table, payload_size))) == rows


@pytest.mark.parametrize(
    "table",
    [
        pa.table({"one row": [[list(range(200_000))] * 2]}),
        pa.table({"bits": [[True] * 500_000]}),
        pa.table({"n" * 50_000: range(50)}),
    ],
)
def test_no_piece_is_large_whatever_the_results_shape(table):
    pieces = list(json_text.json_rows(table, payload_size))
    assert max(map(len, pieces)) < 500_000
    assert json.loads(b"".join(pieces)) == table.to_pylist()


def test_payloads_are_handled_in_the_order_of_the_rows():
    left, right = (pa.array(pair, pa.large_binary()) for pair in ([b"1", b"3"], [b"2", b"4"]))
    seen = []
    to_json_rows(pa.table({"a": left, "b": right}), lambda found: seen.append(bytes(found)))
    assert seen == [b"1", b"2", b"3", b"4"]


def test_a_binary_id_is_shown_and_a_payload_is_not():
    config = GraphConfig.builder().with_node_label("Doc", "id").build()
    engine = CypherEngine(config, {"Doc": pa.table({"id": [b"\x01\xff"], "data": [b"bytes"]})})
    result = engine.execute("MATCH (n:Doc) RETURN n.id AS id, [n.id] AS ids, n.data AS data")
    assert to_json_rows(result) == [{"id": "01ff", "ids": ["01ff"], "data": {"bytes": 5}}]


def test_sizing_vectors_copies_no_payload():
    payloads = pa.chunked_array([[b"first"], [b"second"]], pa.large_binary())
    nodes = pa.array([{"v": [1, 2]}] * 2, pa.struct([("v", pa.list_(pa.float32(), 2))]))
    sized = with_vector_sizes(pa.table({"n": nodes, "payload": payloads}))
    assert sized["n"].to_pylist() == [{"v": {"dimensions": 2}}] * 2
    before, after = ([b.address for b in payload_buffers(c)] for c in (payloads, sized["payload"]))
    assert after == before
