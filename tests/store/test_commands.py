import subprocess
import sys
from pathlib import Path

import pytest
from support.company import rows
from support.rows import assert_holds


def test_info_describes_the_graph(graph, mmkg):
    graph.append(assets=[{"id": "c", "name": "[bold]:cat: 猫.mp4", "duration": 12.34}])
    facts = mmkg("info", graph.uri, "--json").json
    assert (facts["version"], facts["embedding_dim"], facts["tables"]["MediaNodes"]) == (4, 8, 8)
    counts = facts["types"]["MediaNodes"]
    assert counts == dict.fromkeys(counts, 0) | {"IMAGE": 6, "VIDEO_CLIP": 2, "AUDIO_SEGMENT": 0}
    text = mmkg("info", graph.uri).out
    assert all(part in text for part in ("6 IMAGE", "[bold]:cat: 猫.mp4", "12.3"))
    assert len(mmkg("info", graph.uri, "--version", 2, "--json").json["assets"]) == 1


def test_rm_compact_index_and_check(graph, mmkg):
    assert mmkg("rm", graph.uri, "a.mp4", "a", "--json").json == {"version": 4, "removed": ["a"]}
    assert mmkg("compact", graph.uri, "--keep", "1.5h", "--json").json["versions_retired"] == 0
    assert "freed" in mmkg("compact", graph.uri, "--keep", "0").out
    assert mmkg("index", graph.uri).code == 0
    assert mmkg("info", graph.uri, "--json").json["indexed"]
    assert "4 payloads; ok" in mmkg("check", graph.uri).out
    graph.refresh()
    assert_holds(graph, "b")


def test_check_fails_on_a_damaged_graph(graph, mmkg):
    next(Path(graph.uri).glob("Entities.lance/data/*")).unlink()
    result = mmkg("check", graph.uri, "--json")
    assert (result.code, result.json["ok"], len(result.json["problems"])) == (1, False, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rm", "nope"], "no asset has the id or name 'nope'"),
        (["compact", "--keep", "7"], "--keep takes 0, or a number with"),
        (["merge", "a-p", "Ada"], "no entity has the id or name 'Ada'"),
        (["update", "Entities", "a-p", "--set", "id=x"], "cannot be changed"),
        (["update", "SemanticEdges", "a-p", "--clear", "origin"], "source_id, type, target_id"),
        (["info", "--version", "9"], "there is no version 9"),
        (["info", "--storage-option", "hunter2"], "not of the form KEY=VALUE"),
    ],
)
def test_an_expected_failure_is_one_line(graph, mmkg, arguments, message):
    result = mmkg(arguments[0], graph.uri, *arguments[1:])
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert "hunter2" not in result.err


def test_help_imports_nothing_heavy():
    script = """
import sys
from lance_mmkg.cli import main
assert main(["--help"]) == 0
assert not {"lance", "pyarrow", "torch", "av", "fastapi"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_commands_extend_and_correct_a_graph(company, mmkg):
    for command, *arguments in [
        ("add-types", "--entity", "product", "--edge", "MAKES=Company, Product"),
        ("tag", "1984", "--type", "product", "--video", "a.mp4"),
        ("untag", "1984", "--video", "a.mp4", "--start", "1"),
        ("merge", "Ada", "ada-2"),
        ("update", "Entities", "Ada", "--set", "name=007"),
        ("link", "bob", "WORKS_FOR", "acme", "--set", "since=1999"),
        ("update", "SemanticEdges", "ada", "WORKS_FOR", "acme", "--clear", "since"),
        ("unlink", "ada", "KNOWS", "bob"),
        ("delete", "budget"),
    ]:
        version = company.version
        assert mmkg(command, company.uri, *arguments).code == 0
        assert company.refresh() and company.version == version + 1
    assert rows(company, "MATCH (a:Entity)-[r]->() RETURN a.name, r.since") == [
        ("007", None),
        ("Bob", 1999),
    ]
    assert rows(company, "MATCH (n)-->(:Product) RETURN n.id") == [("a-clip",), ("a-f0",)]
    assert "since: INTEGER" in mmkg("schema", company.uri).out
    dropped = mmkg("drop-columns", company.uri, "SemanticEdges", "since", "--json")
    assert dropped.json == {"version": company.version + 1}
    described = mmkg("schema", company.uri).out
    assert "(:Company)-[:MAKES]->(:Product)  0" in described and "since" not in described
    assert "PRODUCT" in mmkg("info", company.uri).out
