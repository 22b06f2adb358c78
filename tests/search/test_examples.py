"""The scripts in examples/, run as their docstrings say."""

import runpy
import shutil
import sys
from pathlib import Path

import av
import pytest
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BICYCLE = "a bicycle leaning against a wall"


@pytest.fixture
def run(footage, bikes, tmp_path, monkeypatch, capsys):
    # The scripts find the video already ingested, which saves doing so three times.
    shutil.copytree(footage.uri, tmp_path / "library")
    monkeypatch.chdir(tmp_path)

    def run(script, *texts):
        monkeypatch.setattr(sys, "argv", [script, str(bikes), *texts])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_flashback(run):
    saved = run("flashback.py", BICYCLE)
    assert 4 <= len(saved) <= 7
    assert {Image.open(name).size for name in saved} == {(640, 272)}


def test_both_hybrid_searches_agree(run):
    lines = run("hybrid_search.py", BICYCLE)
    in_cypher, reranked = ([line.split()[0] for line in rows] for rows in (lines[1:4], lines[5:]))
    assert in_cypher == reranked
    assert in_cypher[0] >= "00:00:07.48"


def test_supercut(run):
    first, second, summary = run("supercut.py", BICYCLE, "a man with a red bow tie")
    assert "bikes.mp4" in first
    assert "carphone_pristine.mp4" in second
    reported = float(summary.split()[1])
    with av.open("supercut.mp4") as film:
        assert film.duration / av.time_base == pytest.approx(reported, abs=0.1)
    assert reported > 4.2
