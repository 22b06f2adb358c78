"""The query cases, which are data: see cases/README.md."""

import ast
import json
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import lance
import pytest
from lance_mmkg import CypherEngine, QueryError, _native
from support.lance_tables import write
from support.small_graph import CONFIG, TABLES, rows_of

CASES = Path(__file__).parent / "cases"
SHARED_CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"


def decode(value):
    if "$bytes" in value:
        return value["$bytes"].encode()
    return datetime.fromisoformat(value["$datetime"]) if "$datetime" in value else value


def read_lines(name, prefix=""):
    for number, line in enumerate((CASES / name).read_text("utf-8").splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        query, arrow, due = re.fullmatch("(.*) (==?>) (.*)", line).groups()
        case = {"name": f"{name}:{number}", "query": prefix + query, "ordered": arrow == "==>"}
        if due.startswith("error"):
            yield case | {"error": True, "says": due.removeprefix("error").removeprefix(": ")}
        else:
            yield case | {"rows": ast.literal_eval(f"[[{due}]]" if prefix else due)}


QUERIES = [
    *(json.loads(line, object_hook=decode) for line in (CASES / "media.jsonl").open()),
    *read_lines("queries.txt"),
]
EXPRESSIONS = list(read_lines("expressions.txt", "RETURN "))


def plain(value, sort_lists):
    """A value without the engine's own fields, null fields or the last digits of floats."""
    if isinstance(value, dict):
        kept = sorted(key for key in value if value[key] is not None and not key.startswith("_"))
        return {key: plain(value[key], sort_lists) for key in kept}
    if isinstance(value, list):
        items = [plain(item, sort_lists) for item in value]
        return sorted(items, key=repr) if sort_lists else items
    return float(f"{value:.5g}") + 0.0 if isinstance(value, float) else value


def check(engine, case, **options):
    def texts(rows):  # As text, so that 1, 1.0 and True differ.
        rows = [repr([plain(value, case.get("unordered_lists")) for value in row]) for row in rows]
        return rows if case.get("ordered") else sorted(rows)

    try:
        rows = rows_of(engine.execute(case["query"], case.get("params"), **options))
    except QueryError as error:
        assert case.get("error"), f"{case['query']}\nwas refused: {error}"
        assert case.get("says", "") in str(error), case["query"]
    else:
        assert "rows" in case, f"{case['query']}\nshould be refused, but gave {rows}"
        assert texts(rows) == texts(case["rows"]), case["query"]


@pytest.mark.parametrize("case", QUERIES + EXPRESSIONS, ids=lambda case: case["name"])
def test_case(engine, case):
    check(engine, case)


def test_cases_with_every_rule_off(engine):
    for case in QUERIES:
        check(engine, case, disabled_rules=_native.RULES)


@pytest.mark.parametrize("encoding", ["plain", "blob-2.1", "blob-2.2"])
def test_cases_on_lance_tables(tmp_path, encoding):
    def store(name, table):
        if "blob_data" not in table.column_names:
            return lance.write_dataset(table, tmp_path / name, max_rows_per_file=2)
        columns, payloads = table.drop_columns("blob_data"), table["blob_data"].to_pylist()
        return write(tmp_path / name, columns, payloads, encoding, max_rows_per_file=2)

    engine = CypherEngine(CONFIG, {name: store(name, table) for name, table in TABLES.items()})
    for case in QUERIES:
        if encoding == "plain" or "blob_data" in case["query"]:
            check(engine, case)


@pytest.mark.skipif(not SHARED_CASES.is_dir(), reason="../shared/cases is absent")
def test_the_tck_is_mostly_right_and_never_wrong():
    command = [sys.executable, SHARED_CASES / "run.py", "-v", SHARED_CASES / "tck.jsonl"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    right, _, wrong, total = map(int, re.findall(r"\d+", report.splitlines()[-1]))
    assert wrong == 0, [line for line in report.splitlines() if line.startswith("WRONG")]
    assert right >= 0.8 * total
