"""Users' own enrichers, and the record of which have run."""

import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.enrichers import Enricher, register, registry
from lance_mmkg.errors import InvalidInputError, MediaError
from lance_mmkg.media.sound import SAMPLE_RATE, read_samples
from lance_mmkg.media.tape import Tape
from lance_mmkg.models.detector import DETECTOR_MODEL
from PIL import Image
from support.footage import edges, make_beacon, nodes, onsets, quiet_ingestor

RUNS = Counter()


class Sizes(Enricher):
    name = "sizes"
    model = "ruler-1"

    def enrich(self, asset, rows):
        RUNS[self.name] += 1
        for frame in asset.frames:
            assert asset.payload(frame).startswith(b"\xff\xd8")
            rows.link(frame, "CONTAINS", "OBJECT", "picture", 0.5)


class Beeps(Enricher):
    name = "beeps"
    reads = "sound"

    def enrich(self, asset, rows):
        RUNS[self.name] += 1
        for time in onsets(asset.sound(0, asset.duration), SAMPLE_RATE).round(1):
            rows.link(rows.add_segment(time - 0.1, time + 0.3), "CONTAINS", "SOUND", "beep")


class Finds(Enricher):
    """Finds nothing, and complains or fails if it is told to."""

    name = "finds"
    reads = "speech"
    trouble = None

    def enrich(self, asset, rows):
        RUNS[self.name] += 1
        if self.trouble == "warn":
            rows.warn("the service is down")
        if self.trouble == "fail":
            raise MediaError("unreadable")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    RUNS.clear()
    for enricher in (Sizes, Beeps, Finds):
        register(enricher)


@pytest.fixture(scope="module")
def beacon(tmp_path_factory):
    return make_beacon(tmp_path_factory.mktemp("beacon") / "beacon.mp4", 3, "32x32", 5)


def record(graph):
    (runs,) = graph.assets()["enrichers"].to_pylist()
    return {run["name"]: run["model"] for run in runs or ()}


def findings(graph):
    linked = """MATCH (n:Media)-[r]->(e:Entity)
        RETURN n.id, type(r), r.confidence, r.origin, e.name ORDER BY n.id"""
    return graph.query(linked).to_pylist(), edges(graph, "PART_OF"), record(graph)


def test_an_enricher_gives_the_same_at_ingest_and_later_and_runs_once(beacon, tmp_path):
    at_once = quiet_ingestor(tmp_path / "a", sizes=True, beeps=True, max_clip_seconds=2)
    version = at_once.graph.version
    assert at_once.ingest(beacon).sounds == 3
    assert at_once.graph.version == version + 1
    (later := quiet_ingestor(tmp_path / "b", max_clip_seconds=2)).ingest(beacon)
    assert later.graph.enrich(sizes=True, beeps=True).entity_links == 3 + 2 + 3

    assert findings(at_once.graph) == findings(later.graph)
    assert record(later.graph) == {"sizes": "ruler-1", "beeps": None}
    for graph in (at_once.graph, later.graph):
        segments = nodes(graph, "AUDIO_SEGMENT")
        assert [segment.start for segment in segments] == pytest.approx([0.4, 1.4, 2.4])
        for segment in segments:
            beeps = onsets(read_samples(segment.payload), SAMPLE_RATE)
            assert beeps == pytest.approx([0.1], abs=0.04)
        version = graph.version
        graph.enrich(sizes=True, beeps=True)
        assert graph.version == version and graph.check().ok
    assert RUNS == {"sizes": 2, "beeps": 2}


def test_an_enricher_runs_again_only_when_what_it_reads_has_changed(beacon, tmp_path):
    (ingestor := quiet_ingestor(tmp_path / "graph", finds=True)).ingest(beacon)
    graph = ingestor.graph
    assert "finds" not in record(graph)
    said = {"id": "s", "type": "AUDIO_SEGMENT", "start_time": 0, "end_time": 1, "text": "hello"}
    graph.append([said | {"asset_id": graph.resolve_asset("beacon.mp4")}])
    for change, runs in [(None, 1), (None, 1), ("goodbye", 2), (None, 2)]:
        if change:
            with graph.transaction() as transaction:
                transaction.set_text({"s": change})
        graph.enrich(finds=True)
        assert RUNS["finds"] == runs


@pytest.mark.parametrize(
    ("trouble", "error"), [("warn", "the service is down"), ("fail", "unreadable")]
)
def test_an_enricher_in_trouble_has_not_run(tmp_path, monkeypatch, trouble, error):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    said = {"id": "s", "type": "AUDIO_SEGMENT", "start_time": 0, "end_time": 1, "text": "hello"}
    graph.append([said | {"asset_id": "a"}], assets=[{"id": "a", "name": "a.wav"}])
    monkeypatch.setattr(Finds, "trouble", trouble)
    assert (graph.enrich(finds=True).errors, record(graph)) == ((f"a.wav: {error}",), {})
    monkeypatch.setattr(Finds, "trouble", None)
    assert (graph.enrich(finds=True).errors, record(graph)) == ((), {"finds": None})


def test_what_was_enriched_before_there_was_a_record_is_left_alone(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    node = {"asset_id": "a", "blob_data": b"junk", "start_time": 0, "end_time": 0}
    edge = {"source_id": "f1", "target_id": "car", "type": "CONTAINS", "origin": DETECTOR_MODEL}
    graph.append(
        [node | {"id": id_, "type": "IMAGE"} for id_ in ("f1", "f2")],
        semantic_edges=[edge],
        entities=[{"id": "car", "type": "OBJECT", "name": "car"}],
        assets=[{"id": "a", "name": "a.mp4"}],
    )
    version = graph.version
    assert (graph.enrich(entities=True).errors, graph.version) == ((), version)


def test_a_graph_with_its_own_sentence_vectors_is_enriched_and_keeps_them(tmp_path):
    graph = MediaGraph.create(tmp_path, embedding_dim=4)
    frame = {"type": "IMAGE", "start_time": 0, "end_time": 0, "blob_data": b"\xff\xd8"}
    graph.append(
        [{"id": id_, "text": "a caption", **frame} for id_ in "ab"],
        text_vectors=[{"node_id": "a", "text": "a caption", "vector": np.ones(384)}],
        text_model="my-own",
    )
    report = graph.enrich(sizes=True)
    assert (report.entity_links, report.text_vectors) == (2, 0)
    assert (graph.text_model, graph.table("TextVectors").count_rows()) == ("my-own", 1)


def test_a_photo_has_no_sound_to_enrich(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    ingestor = quiet_ingestor(tmp_path / "graph", sizes=True, beeps=True)
    ingestor.ingest(tmp_path / "a.png")
    version = ingestor.graph.version
    ingestor.graph.enrich(beeps=True, speech=True, sounds=True)
    assert (record(ingestor.graph), ingestor.graph.version) == ({"sizes": "ruler-1"}, version)


def test_progress_rises_through_every_pass(beacon, tmp_path):
    reports = []
    ingestor = quiet_ingestor(tmp_path / "graph", sizes=True, beeps=True)
    ingestor.ingest(beacon, on_progress=reports.append)
    fractions = [report.fraction for report in reports]
    assert fractions == sorted(fractions) and {0, 0.5, 1} < set(fractions)


def test_chosen_enrichers_travel_to_workers(tmp_path):
    options = pickle.loads(pickle.dumps(quiet_ingestor(tmp_path / "graph", sizes=True).options))
    assert [enricher.name for enricher in options.enrichers] == ["subtitles", "sizes"]


def test_a_wrong_name_or_class_is_refused(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    with pytest.raises(InvalidInputError, match=r"'caption' is neither.*captions"):
        MediaIngestor(graph, caption=True)
    with pytest.raises(InvalidInputError, match="'objects' is neither"):
        graph.enrich(objects=True)
    for attributes, cause in [
        ({"name": "speech"}, "built-in"),
        ({"name": "two words"}, "needs a name"),
        ({"name": "language"}, "already an argument"),
        ({"reads": "faces"}, "expected one of"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            register(type("Wrong", (Sizes,), attributes))


PLUGIN = """
from lance_mmkg.enrichers import Enricher

class Marks(Enricher):
    name = "hand_marks"
    help = "Mark every frame."

    def enrich(self, asset, rows):
        for frame in asset.frames:
            rows.link(frame, "CONTAINS", "OBJECT", "mark")
"""


def test_an_installed_enricher_gets_its_flag(beacon, tmp_path):
    (tmp_path / "marks.py").write_text(PLUGIN)
    (about := tmp_path / "marks-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: marks\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[lance_mmkg.enrichers]\nmarks = marks:Marks\n")
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(beacon)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])

    def run(*arguments):
        command = [sys.executable, "-m", "lance_mmkg.cli", *arguments]
        environment = os.environ | {"PYTHONPATH": path, "TERM": "dumb", "COLUMNS": "200"}
        return subprocess.check_output(command, env=environment, text=True)

    assert "4 entity link(s)" in run("enrich", ingestor.graph.uri, "--hand-marks")
    assert all("Mark every frame." in run(command, "--help") for command in ("ingest", "serve"))


def test_a_tape_gives_overlapping_spans_and_then_silence():
    sound = np.arange(50 * SAMPLE_RATE, dtype=np.float32)
    tape = Tape(np.array_split(sound[np.newaxis], 37, axis=1))
    for start, end in [(1, 3), (2, 2.5), (0, 30), (41, 44), (35, 42), (49, 52)]:
        expected = np.pad(sound, (0, len(sound)))[start * SAMPLE_RATE : round(end * SAMPLE_RATE)]
        np.testing.assert_array_equal(tape.cut(start, end), expected)
    assert (tape.seconds_decoded, tape.holds(45), tape.holds(20)) == (50, True, False)


def test_the_record_can_be_queried(beacon, tmp_path):
    (ingestor := quiet_ingestor(tmp_path / "graph", sizes=True)).ingest(beacon)
    runs = "MATCH (a:Asset) UNWIND a.enrichers AS run RETURN run.name AS name, run.model AS model"
    assert ingestor.graph.query(runs) == pa.table({"name": ["sizes"], "model": ["ruler-1"]})
