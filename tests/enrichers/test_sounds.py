"""Laughter, applause and music, with the real Whisper."""

import logging

import ctranslate2
import numpy as np
import pytest
from lance_mmkg import MediaIngestor
from lance_mmkg.knowledge.sounds import find_sounds
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav, read_samples
from lance_mmkg.models import DEFAULT_SOUND_MODEL, whisper
from support.footage import colour_graph, edges, ffmpeg, nodes, quiet_ingestor

SOUNDS = """MATCH (s:AudioSegment)-[:CONTAINS]->(e:Sound)
    RETURN e.name AS name, s.id AS id ORDER BY s.start_time"""


@pytest.fixture(scope="module")
def labelled(shared_media):
    if not (folder := shared_media.parent / "labelled").is_dir():
        pytest.skip("../shared/labelled is absent")
    return lambda name: read_samples((folder / f"{name}.flac").read_bytes())


@pytest.fixture(scope="module")
def show(labelled, tmp_path_factory):
    """A recording, and the times of its sounds."""
    parts = [
        (None, labelled("voices/1688-142285-0004")),
        ("laughter", labelled("sounds/laughter_1")),
        (None, labelled("voices/2033-164914-0003")),
        ("applause", labelled("sounds/applause")[: 4 * SAMPLE_RATE]),
        (None, np.zeros(2 * SAMPLE_RATE)),
        ("music", labelled("sounds/piano")),
    ]
    ends = np.cumsum([len(samples) for _, samples in parts]) / SAMPLE_RATE
    path = tmp_path_factory.mktemp("show") / "show.wav"
    path.write_bytes(encode_wav(np.concatenate([samples for _, samples in parts])))
    times = zip(parts, [0, *ends], ends, strict=False)
    return path, {name: (start, end) for (name, _), start, end in times if name}


@pytest.fixture(scope="module")
def graph(show, tmp_path_factory):
    graph = colour_graph(tmp_path_factory.mktemp("heard") / "graph")
    assert MediaIngestor(graph).ingest(show[0]).sounds == 3
    return graph


def assert_heard(graph, expected):
    segments = {node.id: node for node in nodes(graph, "AUDIO_SEGMENT")}
    found = graph.query(SOUNDS).to_pylist()
    assert [sound["name"] for sound in found] == list(expected)
    for sound in found:
        node = segments[sound["id"]]
        assert (node.start, node.end) == pytest.approx(expected[sound["name"]], abs=2)
        seconds = len(read_samples(node.payload)) / SAMPLE_RATE
        assert (node.text, seconds) == (None, pytest.approx(node.end - node.start, abs=0.01))


def test_sounds_between_and_beside_speech_get_their_own_times(graph, show):
    assert_heard(graph, show[1])
    version = graph.version
    assert (graph.enrich(sounds=True).sounds, graph.version) == (0, version)


def test_sounds_are_found_later_in_stored_clips(show, tmp_path):
    picture = ["-f", "lavfi", "-i", "color=gray:s=32x32:r=2"]
    ffmpeg(*picture, "-i", show[0], "-t", 9, "-c:a", "flac", tmp_path / "show.mkv")
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(tmp_path / "show.mkv")
    assert ingestor.graph.enrich(sounds=True).sounds == 1
    assert_heard(ingestor.graph, {"laughter": show[1]["laughter"]})
    (laugh,), (clip,) = (nodes(ingestor.graph, kind) for kind in ("AUDIO_SEGMENT", "VIDEO_CLIP"))
    assert (laugh.id, clip.id) in edges(ingestor.graph, "PART_OF")


@pytest.mark.parametrize("name", ["sounds/train", "sounds/typing", "voices/1998-15444-0003"])
def test_speech_and_noise_are_given_no_name(labelled, name):
    assert find_sounds([labelled(name)[np.newaxis]], DEFAULT_SOUND_MODEL) == []


@pytest.mark.parametrize("seconds", [0, 0.001, 4, 70])
def test_silence_never_reaches_the_model(seconds, tmp_path):
    silence = np.zeros((1, int(seconds * SAMPLE_RATE)), np.float32)
    assert find_sounds([silence], str(tmp_path)) == []


@pytest.mark.skipif(ctranslate2.get_cuda_device_count() > 0, reason="the GPU would work")
def test_whisper_asks_for_a_gpu_and_does_without_one_that_fails(monkeypatch, caplog):
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    with caplog.at_level(logging.WARNING):
        model = whisper._load.__wrapped__(DEFAULT_SOUND_MODEL)
    assert model.model.device == "cpu" and "Whisper runs on the CPU" in caplog.text
