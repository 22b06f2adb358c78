"""The commands, with the real models."""

import json
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.cli import main
from lance_mmkg.models import ChatModel, picture_model
from lance_mmkg.store import ENTITIES, SEMANTIC_EDGES, TEXT_VECTORS
from PIL import Image
from support.footage import edges, ffmpeg, grey_frames, nodes, probe


@pytest.fixture(scope="module")
def library(tmp_path_factory, bikes, carphone):
    path = tmp_path_factory.mktemp("real") / "library"
    assert main(["ingest", str(path), str(bikes), str(carphone), "--fps", "0.5"]) == 0
    return path


def test_a_stored_frame_finds_itself(library):
    graph = MediaGraph.open(str(library))
    frames = nodes(graph, "IMAGE", graph.resolve_asset("bikes.mp4"))
    [vector] = picture_model().embed_images([frames[3].payload])
    assert graph.embedding_model == picture_model().name
    assert np.dot(vector, frames[3].embedding) == pytest.approx(1, abs=0.01)


def test_supercut_plays_the_texts_in_order(library, mmkg, tmp_path, carphone):
    texts = ["a man with a red bow tie in a car", "a bicycle leaning against a wall"]
    done = mmkg("supercut", library, *texts, "-o", tmp_path / "a.mp4", "--per-text", 1, "--json")
    assert done.code == 0 and done.json["parts"] >= 2
    length = float(probe(tmp_path / "a.mp4")["format"]["duration"])
    assert length == pytest.approx(done.json["duration"]) and length > 4.3
    first = grey_frames(tmp_path / "a.mp4", (1, 1))[:120]
    assert np.corrcoef(first.ravel(), grey_frames(carphone, (1, 1)).ravel())[0, 1] > 0.8


def test_the_exit_status_says_that_a_file_failed(library, mmkg, tmp_path, bikes):
    (tmp_path / "[red]bad.mp4").write_bytes(bikes.read_bytes()[:250_000])
    done = mmkg("ingest", library, tmp_path, bikes)
    assert done.code == 1
    assert done.out.splitlines() == [f"{bikes}: already in the graph", "1 failed, 1 duplicate"]
    [line] = done.err.splitlines()
    assert line.startswith(f"error: {tmp_path}/[red]bad.mp4: ")
    listed = mmkg("ingest", library, tmp_path, bikes, "--json").json
    assert [result["status"] for result in listed] == ["failed", "duplicate"]


@pytest.mark.parametrize("arguments", [["--fps", 0], ["--watch", "--ray", "local"]])
def test_a_bad_option_is_one_line_and_makes_no_graph(mmkg, tmp_path, bikes, arguments):
    done = mmkg("ingest", tmp_path / "graph", bikes, *arguments)
    assert (done.code, len(done.err.splitlines())) == (1, 1)
    assert not (tmp_path / "graph").exists()


def test_a_wrong_ray_address_is_refused_at_once(mmkg, tmp_path, bikes):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = mmkg("ingest", tmp_path / "a", bikes, "--ray", "{}:{}".format(*deaf.getsockname()))
    assert done.code == 1 and done.err.startswith("error: cannot join the Ray cluster")
    assert "HOST:PORT" in mmkg("ingest", tmp_path / "a", bikes, "--ray", "locl").err


def test_watch_reports_each_file_and_stops_on_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "lance_mmkg.cli", "ingest", tmp_path / "graph", tmp_path]
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, "--watch", "--json"], stdout=subprocess.PIPE) as watcher:
        signal.signal(signal.SIGINT, inherited)
        try:
            Image.new("L", (8, 8)).save(tmp_path / "a.png")
            assert json.loads(watcher.stdout.readline())["status"] == "added"
        finally:
            watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0


class Captioner(ChatModel):
    def _generate(self, messages, max_tokens):
        return "A man in a car."


def test_speech_captions_and_entities_come_in_one_commit(
    shared_media, carphone, tmp_path, monkeypatch
):
    monkeypatch.setattr("lance_mmkg.enrichers.captions.chat_model", Captioner)
    late = ["-itsoffset", 3, "-i", shared_media / "librivox_0870.wav"]
    ffmpeg("-i", carphone, *late, "-c:v", "copy", "-c:a", "flac", tmp_path / "late.mkv")
    graph = MediaGraph.create(str(tmp_path / "graph"))
    version = graph.version
    ingestor = MediaIngestor(
        graph, frames_per_second=0.01, max_clip_seconds=6, captions=True, entities=True
    )
    ingestor.ingest(tmp_path / "late.mkv")

    assert graph.version == version + 1
    speech, clips = nodes(graph, "AUDIO_SEGMENT"), nodes(graph, "VIDEO_CLIP")
    assert (speech[0].start, speech[-1].end) == pytest.approx((3.2, 9.9), abs=0.5)
    assert "john dashwood" in " ".join(each.text for each in speech).lower()
    spoken_in = {clip for said, clip in edges(graph, "PART_OF") if said in {s.id for s in speech}}
    assert spoken_in == {clip.id for clip in clips} and len(clips) == 2
    assert [frame.text for frame in nodes(graph, "IMAGE")] == ["A man in a car."] * 2
    assert graph.table(TEXT_VECTORS).count_rows() == len(speech) + 2
    assert {"person", "John Dashwood"} <= set(graph.table(ENTITIES).to_table()["name"].to_pylist())
    links = set(graph.table(SEMANTIC_EDGES).to_table()["type"].to_pylist())
    assert {"APPEARS_IN", "MENTIONED"} <= links


def test_a_missing_extra_is_named_and_leaves_no_graph(tmp_path, bikes):
    without_av = "import sys; sys.modules['av'] = None; from lance_mmkg.cli import main; "
    script = without_av + "sys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", script, "ingest", tmp_path / "graph", bikes]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, 'pip install ".[ingest]"' in done.stderr) == (1, True)
    assert not (tmp_path / "graph").exists()
