import shutil
import socket

import numpy as np
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from playwright.sync_api import sync_playwright
from support.known import add_knowledge
from support.page import CHROMIUM
from support.searching import ScriptedChat, node
from support.server import MARKUP, PATIENCE_SECONDS, running, site


@pytest.fixture(scope="session")
def library(tmp_path_factory, bikes):
    """bikes.mp4, which is silent, with two lines of speech added. Tests must not change it."""
    graph = MediaGraph.create(tmp_path_factory.mktemp("server") / "library")
    video_id = MediaIngestor(graph).ingest(bikes).asset_id
    sound = {"blob_data": encode_wav(np.zeros(2 * SAMPLE_RATE, np.float32))}
    lines = [("budget", 2, 4, "We have to cut the budget for next year."), ("markup", 6, 8, MARKUP)]
    graph.append(
        media=[
            node(name, "AUDIO_SEGMENT", start, end, video_id, text=text) | sound
            for name, start, end, text in lines
        ]
    )
    return graph


@pytest.fixture(scope="session")
def video_id(library):
    return library.resolve_asset("bikes.mp4")


@pytest.fixture(scope="module")
def client(library):
    with running(library) as client:
        yield client


@pytest.fixture
def copy(library, tmp_path):
    """A copy of the library that the test may change."""
    return MediaGraph.open(shutil.copytree(library.uri, tmp_path / "copy"))


@pytest.fixture
def fresh(copy):
    """That copy, and a client of its own server."""
    with running(copy) as client:
        yield copy, client


@pytest.fixture
def chat(monkeypatch):
    """The agent's model, scripted."""
    model = ScriptedChat(*[f"It is cut [1]. {MARKUP}"] * 10_000)
    monkeypatch.setattr("lance_mmkg.agent.asking.chat_model", lambda: model)
    return model


@pytest.fixture
def no_chat_model(monkeypatch):
    """Points the agent at a port that this test holds and does not listen on."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LLM_PROVIDER", "ollama")
        monkeypatch.setenv("LLM_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        yield


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it throws, runs users' text or calls another server."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    page = context.new_page()
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))

    def open_page(client, path="/"):
        own = (site(client), "data:", "blob:")
        page.on("request", lambda call: call.url.startswith(own) or faults.append(call.url))
        page.goto(site(client, path))
        return page

    yield open_page
    assert page.locator("img[onerror]").count() == 0
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def known(library, video_id, tmp_path_factory):
    """The library with people, a sound and text on screen. Tests must not change it."""
    graph = MediaGraph.open(shutil.copytree(library.uri, tmp_path_factory.mktemp("known") / "g"))
    add_knowledge(graph, video_id)
    return graph


@pytest.fixture(scope="module")
def known_client(known):
    with running(known) as client:
        yield client
