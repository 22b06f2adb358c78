"""Names and stored text cannot drive the terminal, whichever command prints them."""

import re

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.cli.output import printable
from support.searching import ScriptedChat, node

CODES = "\x1b]0;title\x07\x9b2J\r\b\u202e"
NAME = f"{CODES}\nname.mp4"


@pytest.fixture
def graph(tmp_path, monkeypatch):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    graph.append(
        [node("s", "AUDIO_SEGMENT", 0, 1, f"id{CODES}", text=f"The budget {CODES}")],
        assets=[{"id": f"id{CODES}", "name": NAME}],
    )
    model = ScriptedChat("budget", f"It is {CODES}")
    monkeypatch.setattr("lance_mmkg.agent.asking.chat_model", lambda: model)
    return graph


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize(
    "command",
    [
        ["info"],
        ["search", "budget"],
        ["ask", "What about the budget?"],
        ["query", f"MATCH (n:Asset) RETURN n, {{`{CODES}`: 1}} AS m"],
        ["query", f"MATCH (n:Asset) WHERE n.id = '{CODES}' RETURN n.id", "--explain"],
        ["tag", f"who{CODES}", "--node", "s"],
        ["rm", NAME],
        ["query", "RETURN $x", "--param", f"x=@{NAME}"],
        ["ingest", NAME],
    ],
    ids=lambda command: command[0],
)
def test_control_codes_are_spelled_out(graph, mmkg, command, options):
    result = mmkg(command[0], graph.uri, *command[1:], *options)
    printed = result.out + result.err
    assert "title" in printed
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed)


def test_json_keeps_the_exact_text(graph, mmkg):
    assert mmkg("info", graph.uri, "--json").json["assets"][0]["name"] == NAME


def test_the_writing_of_any_language_is_left_alone():
    text = "می\u200cشود 東京\u3000駅 👩\u200d🚀 10\xa0km"
    assert printable(text) == text
