import subprocess
import sys
from pathlib import Path

import pytest
from support.rows import assert_holds


def test_info_describes_the_graph(graph, mmkg):
    graph.append(assets=[{"id": "c", "name": "[bold]:cat: 猫.mp4", "duration": 12.34}])
    facts = mmkg("info", graph.uri, "--json").json
    assert (facts["version"], facts["embedding_dim"], facts["tables"]["MediaNodes"]) == (4, 8, 8)
    assert facts["types"]["MediaNodes"] == {"IMAGE": 6, "VIDEO_CLIP": 2, "AUDIO_SEGMENT": 0}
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
