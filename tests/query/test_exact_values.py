"""Columns of every number and time type give the right rows or a refusal, never silently none."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, QueryError
from support.small_graph import config_of, rows_of

NOON = datetime(2020, 1, 1, 12)


def engine_over(**columns):
    rows = len(next(iter(columns.values())))
    return CypherEngine(config_of(["N"]), {"N": pa.table({"id": range(rows), **columns})})


def ids_where(engine, condition, **parameters):
    query = f"MATCH (n) WHERE {condition} RETURN n.id ORDER BY n.id"
    return engine.execute(query, parameters)[0].to_pylist()


@pytest.mark.parametrize(
    ("first", "second", "value", "due"),
    [
        (pa.array([NOON], pa.timestamp("s")), pa.array([NOON], pa.timestamp("ns")), NOON, [1, 2]),
        (pa.array([NOON.date()]), pa.array([NOON.date()], pa.date64()), NOON.date(), [1, 2]),
        (pa.array([date(1970, 1, 6)]), pa.array([5], pa.timestamp("us")), date(1970, 1, 6), [1]),
        (pa.array([5], pa.duration("s")), pa.array([5], pa.duration("ms")), timedelta(0, 5), [1]),
        (pa.array([5], pa.duration("s")), pa.array([5], pa.duration("ms")), timedelta(0, 0, 5), []),
        (pa.array([1.5]), pa.array([Decimal("1.50")]), 1.5, [1, 2]),
        (pa.array([2], pa.uint8()), pa.array([Decimal("2.0")]), Decimal(2), [1, 2]),
        (pa.array([0.9]), pa.array([0.9], pa.float32()), 0.9, [1, 2]),
    ],
    ids=str,
)
@pytest.mark.parametrize("test", ["= $v", "IN [$v]"])
def test_labels_whose_columns_differ_in_unit_or_type(first, second, value, due, test):
    tables = {"A": pa.table({"id": [1], "x": first}), "B": pa.table({"id": [2], "x": second})}
    assert ids_where(CypherEngine(config_of(["A", "B"]), tables), f"n.x {test}", v=value) == due


def test_an_edge_names_a_time_in_another_unit():
    nodes = pa.table({"id": pa.array([NOON, NOON + timedelta(1)], pa.timestamp("ns"))})
    days = nodes["id"].cast(pa.timestamp("s"))
    tables = {"N": nodes, "E": pa.table({"_src": days[:1], "_dst": days[1:]})}
    engine = CypherEngine(config_of(["N"], ["E"]), tables)
    assert rows_of(engine.execute("MATCH (a)-->(b) RETURN b.id - a.id")) == [[timedelta(1)]]


TENTHS = [n / 10 for n in range(1, 10)]


@pytest.mark.parametrize(
    "stored",
    ["n.x", "coalesce(n.x, 0)", "abs(n.x)", "[n.x][0]", "CASE WHEN true THEN n.x ELSE 0.0 END"],
)
def test_a_float32_equals_the_number_that_was_stored(stored):
    engine = engine_over(x=pa.array(TENTHS, pa.float32()))
    for at, written in enumerate(TENTHS):
        # A result gives the number back widened, and that must find its row too.
        for value in (written, float(np.float32(written))):
            assert ids_where(engine, f"{stored} = $v", v=value) == [at]
            assert ids_where(engine, f"{stored} IN [$v, 7.0]", v=value) == [at]
            assert ids_where(engine, f"{stored} >= $v", v=value) == list(range(at, 9))
            assert ids_where(engine, f"$v > {stored}", v=value) == list(range(at))


def test_a_float16_equals_the_number_that_was_stored():
    engine = engine_over(x=np.float16(TENTHS))
    for at, written in enumerate(TENTHS):
        for value in (written, float(np.float16(written))):
            assert ids_where(engine, "n.x = $v", v=value) == [at]
            assert ids_where(engine, "n.x IN [$v, 7]", v=value) == [at]
            assert ids_where(engine, "$v <= n.x", v=value) == list(range(at, 9))


def test_a_struct_is_not_compared_with_a_map_of_other_types():
    engine = engine_over(x=[{"a": 1}, {"a": 2}])
    assert ids_where(engine, "n.x = {a: 2.0}") == [1]
    with pytest.raises(ValueError, match="cannot compare an integer with text"):
        ids_where(engine, "n.x = {a: '2'}")


def test_a_float32_stays_one_through_groups_and_lists():
    engine = engine_over(x=pa.array(TENTHS, pa.float32()))
    for clauses in [
        "WITH max(n.x) AS x",
        "WITH DISTINCT n.x AS x",
        "WITH collect(n.x) AS all UNWIND all AS x WITH x",
    ]:
        assert engine.execute(f"MATCH (n) {clauses} WHERE x >= 0.9 RETURN x").num_rows == 1


def test_wider_floats_are_not_rounded_beside_a_float32():
    engine = engine_over(x=pa.array([0.0], pa.float32()), price=[1e6])
    assert ids_where(engine, "n.x >= 1e-60") == []
    assert ids_where(engine, "n.price = 1000000.01") == []
    assert ids_where(engine, "CASE WHEN n.x < 1 THEN n.price END = 1000000.01") == []


@pytest.mark.parametrize(
    ("condition", "says"),
    [
        ("n.id = '1'", "toInteger"),
        ("n.id <> '1'", "toInteger"),
        ("n.id + 1 > '1'", "toInteger"),
        ("n.id IN ['1']", "toInteger"),
        ("n.id STARTS WITH '1'", "toString"),
        ("n.name IN [1, 2.5]", "toString"),
        ("n.name = true", "a boolean"),
        ("n.tags = [1]", "toString"),
        ("n.at IN [5, 6]", "write a time as text"),
        ("n.at IN [5, 6.5]", "write a time as text"),
        ("n.at - n.at IN [5]", "duration"),
        ("CASE n.id WHEN '1' THEN true END", "toInteger"),
        ("n = 1", "a node"),
    ],
)
def test_a_test_that_no_stored_value_could_pass_is_refused(condition, says):
    engine = engine_over(name=["1"], at=[NOON], tags=[["a"]])
    with pytest.raises(QueryError, match=f"cannot compare.*{says}"):
        ids_where(engine, condition)


def test_a_list_with_some_items_of_the_right_type_is_searched():
    assert ids_where(engine_over(name=["1", "2"]), "n.name IN [1, '2', null]") == [1]


PRICES = [Decimal("0.10"), Decimal("0.20"), None, Decimal("12345678901234567890.01")]


@pytest.mark.parametrize(
    ("returned", "due"),
    [
        ("sum(n.p)", Decimal("12345678901234567890.31")),
        ("sum(CASE WHEN n.id < 2 THEN n.p ELSE 0 END)", Decimal("0.30")),
        ("sum(coalesce(n.p, 1) * 3)", Decimal("37037036703703703673.93")),
        ("min(n.p % 1 * n.p - n.p % 1)", Decimal("-0.16")),
        ("min(-n.p) + $cent", Decimal("-12345678901234567890.00")),
        ("collect(n.p)", [price for price in PRICES if price]),
        ("toString(max(n.p))", "12345678901234567890.01"),
        ("count(DISTINCT n.p + 0)", 3),
        ("toInteger(min(n.p) * 25)", 2),
        ("min(n.p) / 4", 0.025),
    ],
)
def test_decimals_stay_exact(returned, due):
    result = engine_over(p=PRICES).execute(f"MATCH (n) RETURN {returned}", {"cent": Decimal(".01")})
    assert rows_of(result) == [[due]]


def test_decimals_are_compared_exactly():
    engine = engine_over(p=PRICES)
    assert ids_where(engine, "n.p = 0.1") == [0]
    assert ids_where(engine, "n.p = $p", p=PRICES[3]) == [3]
    assert ids_where(engine, "n.p < $p", p=PRICES[3] + Decimal("0.001")) == [0, 1, 3]
    assert ids_where(engine, "n.p = $p", p=float(PRICES[3])) == []


@pytest.mark.parametrize("returned", ["n.p * n.p * n.p", "n.p * 1.5", "sqrt(n.p)"])
def test_a_decimal_that_would_lose_digits_is_refused(returned):
    with pytest.raises(QueryError, match="toFloat"):
        engine_over(p=PRICES).execute(f"MATCH (n) RETURN {returned}")


@pytest.mark.parametrize(
    "value", [np.datetime64(1, "ns"), np.array([1], "m8[ns]"), pd.Timestamp(1), pd.Timedelta(1)]
)
def test_a_parameter_with_nanoseconds_is_refused(engine, value):
    with pytest.raises(QueryError, match="nanoseconds"):
        engine.execute("RETURN $t", {"t": value})


def test_a_binary_id_is_no_payload():
    nodes = pa.table({"id": [b"\0a", b"\0b"], "photo": [b"A", b"B"]})
    edges = pa.table({"_src": [b"\0a"], "_dst": [b"\0b"]})
    engine = CypherEngine(config_of(["N"], ["E"]), {"N": nodes, "E": edges})
    query = "MATCH (a {id: $id})-[r]->(b) RETURN b, r._dst, [b.id], b.photo"
    result = engine.execute(query, {"id": b"\0a"})
    assert rows_of(result) == [[{"id": b"\0b", "_labels": ["N"]}, b"\0b", [b"\0b"], b"B"]]
    assert result.schema.types[1:] == [pa.binary(), pa.list_(pa.binary()), pa.large_binary()]
    assert "IndexLookup" in engine.explain(query, {"id": b"\0a"})


@pytest.mark.parametrize("number", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize(
    "query",
    [
        "MATCH (n) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 1",
        "UNWIND [$q] AS q MATCH (n) WHERE vector_distance(q, n, l2) < 1 RETURN n.id",
    ],
)
def test_a_query_vector_that_is_not_finite_is_refused(query, number):
    with pytest.raises(QueryError, match="NaN or an infinite"):
        engine_over(embedding=[[1.0, 0.0]]).execute(query, {"q": [number, 1.0]})
