"""The examples in the docs run, their links lead somewhere, and every command is described."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def ingested(tmp_path_factory, bikes):
    folder = tmp_path_factory.mktemp("docs")
    MediaIngestor(MediaGraph.create(folder / "library")).ingest(shutil.copy(bikes, folder))
    return folder


@pages_with("python")
def test_python_examples_run(page, ingested, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ingested, tmp_path / "work"))
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert MediaGraph.open("library").check().ok


@pages_with("cypher")
def test_cypher_examples_run(page, ingested):
    graph = MediaGraph.open(ingested / "library")
    frame = graph.query("MATCH (n:Frame) RETURN n.id LIMIT 1")[0][0].as_py()
    vector = np.ones(graph.embedding_dim, np.float32)
    for block in blocks(page, "cypher"):
        names = re.findall(r"\$(\w+)", block)
        parameters = {name: frame if name == "id" else vector for name in names}
        assert graph.query(block, parameters).num_columns > 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_in_the_docs(command):
    assert any(f"mmkg {command}" in page.read_text() for page in PAGES)
