"""Results whose type varies, times of day, months, and plans as results."""

import json
from datetime import time

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, MediaGraph
from lance_mmkg.json_text import json_rows
from lance_mmkg.query.results import payload_size, to_json_rows
from support.small_graph import config_of, rows_of

MIXED = """UNWIND range(0, $last) AS n MATCH (c:Clip {id: 'c1'})
RETURN [n, 'x', null, 0.5, c.blob_data, date('2026-01-31'), [n, true]][n % 7] AS item,
       CASE WHEN n % 2 = 0 THEN {inner: [n, 'y'][n % 4 / 2]} END AS map"""


def as_json(n):
    items = [n, "x", None, 0.5, {"bytes": 3}, "2026-01-31", [n, True]]
    return {"item": items[n % 7], "map": None if n % 2 else {"inner": [n, "y"][n % 4 // 2]}}


def test_mixed_types_are_a_union(engine):
    table = engine.execute("UNWIND [1, 'a', 2.5, null] AS x RETURN x")
    assert [field.name for field in table["x"].type] == ["integer", "text", "float", "null"]
    assert repr(table["x"].to_pylist()) == "[1, 'a', 2.5, None]"
    table.validate(full=True)


def test_a_union_becomes_json_whole_or_in_pieces(engine):
    table, due = engine.execute(MIXED, {"last": 9_999}), [as_json(n) for n in range(10_000)]
    assert to_json_rows(table) == due
    assert to_json_rows(table.slice(9, 20)) == due[9:29]
    assert json.loads(b"".join(json_rows(table, payload_size))) == due
    assert engine.stream(MIXED, {"last": 9_999}).read_all().to_pylist() == table.to_pylist()


def test_the_command_prints_mixed_types_and_plans(tmp_path, mmkg):
    MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    query = "RETURN ['Ada', 1815, [true]] AS row, duration('P1Y2DT0.5S') AS length"
    printed = mmkg("query", tmp_path / "graph", query, "--json").out
    assert json.loads(printed) == [{"row": ["Ada", 1815, [True]], "length": "P12M2DT0.5S"}]
    assert "1815" in mmkg("query", tmp_path / "graph", query).out
    assert "Scan: Clip" in mmkg("query", tmp_path / "graph", "EXPLAIN MATCH (c:Clip) RETURN c").out


def test_explain_and_profile_give_a_row_for_each_line(engine):
    query = "MATCH (c:Clip) WHERE c.score > $least RETURN 1 / 0"
    lines = engine.execute(f"EXPLAIN {query}", {"least": 1})["plan"].to_pylist()
    assert lines == engine.explain(query, {"least": 1}).splitlines()
    profile = engine.stream("profile MATCH (c:Clip) RETURN c.id").read_all()["plan"].to_pylist()
    assert "gave 5" in profile[-1]


@pytest.mark.parametrize("kind", [pa.time32("s"), pa.time64("us"), pa.time64("ns")], ids=str)
def test_stored_times_of_day_are_compared(kind):
    shops = pa.table({"id": [1, 2, 3], "opens": pa.array([time(9), time(10, 30), None], kind)})
    engine = CypherEngine(config_of(["Shop"]), {"Shop": shops})
    for condition in [
        "s.opens > $nine",
        "s.opens = '10:30'",
        "s.opens IN [localtime('10:30')]",
        "s.opens IN ['10:30']",
        "s.opens.minute = 30",
        "s.opens - duration('PT1H') > $nine",
        "EXISTS { MATCH (t:Shop) WHERE t.opens < s.opens }",
    ]:
        found = engine.execute(
            f"MATCH (s:Shop) WHERE {condition} RETURN s.opens", {"nine": time(9)}
        )
        assert rows_of(found) == [[time(10, 30)]], condition
    assert rows_of(engine.execute("MATCH (s:Shop) RETURN min(s.opens)")) == [[time(9)]]
