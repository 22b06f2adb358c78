"""A library of real footage."""

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from support.searching import node

SPEECH = [
    ("bikes.mp4", 0.0, 1.0, "Good morning, and welcome to the tour."),
    ("bikes.mp4", 5.5, 7.0, "Next year's budget has been cut by a third."),
    ("bikes.mp4", 7.6, 9.5, "Zo\u00eb Okonkwo-Lindqvist left it there on Tuesday."),
    ("carphone_pristine.mp4", 0.5, 3.0, "He was a kind young man, and we shall miss him."),
]


@pytest.fixture(scope="session")
def footage(tmp_path_factory, bikes, carphone):
    """Two real videos, with speech that a user appended. Tests must not write to it."""
    graph = MediaGraph.create(tmp_path_factory.mktemp("footage") / "library")
    ingestor = MediaIngestor(graph)
    assets = {video.name: ingestor.ingest(video).asset_id for video in (bikes, carphone)}
    graph.append(
        media=[
            node(f"said-{number}", "AUDIO_SEGMENT", start, end, assets[name], text=text)
            for number, (name, start, end, text) in enumerate(SPEECH)
        ]
    )
    return graph


@pytest.fixture(autouse=True)
def own_conversations(tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_CONVERSATIONS", str(tmp_path / "conversations.sqlite"))
