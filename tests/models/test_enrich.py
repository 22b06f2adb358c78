import shutil

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.enrichers.later import EnrichReport
from lance_mmkg.errors import ModelError, NotFoundError
from lance_mmkg.models import SentenceModel
from lance_mmkg.store import ENTITIES, SEMANTIC_EDGES, TEXT_VECTORS
from support.chat_server import Response, says, scripted_server
from support.footage import colour_graph, edges, ffmpeg, nodes, quiet_ingestor


def stored_only(source, folder, **options):
    """A graph of a file that is then deleted."""
    copy = shutil.copy(source, folder / f"copy{source.suffix}")
    quiet_ingestor(folder / "graph", **options).ingest(copy)
    copy.unlink()
    return MediaGraph.open(folder / "graph")


def links(graph):
    names = {row["id"]: row["name"] for row in graph.table(ENTITIES).to_table().to_pylist()}
    rows = graph.table(SEMANTIC_EDGES).to_table().to_pylist()
    return {(r["source_id"], r["type"], names[r["target_id"]]): r["confidence"] for r in rows}


def text_vectors(graph):
    return {row["node_id"]: row for row in graph.table(TEXT_VECTORS).to_table().to_pylist()}


@pytest.fixture
def serve_chat(monkeypatch):
    def point_at(server):
        monkeypatch.setenv("LLM_BASE_URL", server.url)
        monkeypatch.setenv("LLM_MODEL", "scripted")

    return point_at


def test_speech_is_added_later_on_the_pictures_timeline(shared_media, bikes, tmp_path):
    reading, video = shared_media / "librivox_0870.wav", tmp_path / "late.mkv"
    small = ["-vf", "scale=160:68", "-c:a", "flac"]
    ffmpeg("-i", bikes, "-itsoffset", 2, "-i", reading, *small, video)
    graph = stored_only(video, tmp_path)

    report = graph.enrich(speech=True)
    said = nodes(graph, "AUDIO_SEGMENT")
    assert report == EnrichReport(speech_segments=len(said), text_vectors=len(said))
    assert (said[0].start, said[-1].end) == pytest.approx((2, 9.1), abs=0.5)
    assert "leisure to consider" in " ".join(node.text for node in said)
    assert set(text_vectors(graph)) == {node.id for node in said}
    heard_in = {clip for part, clip in edges(graph, "PART_OF") if part in {n.id for n in said}}
    assert heard_in == {c.id for c in nodes(graph, "VIDEO_CLIP") if c.end > 2.5 and c.start < 9}

    version = graph.version
    assert graph.enrich(speech=True) == EnrichReport()
    assert graph.version == version


def test_a_sound_file_gets_its_speech_and_names_in_one_commit(shared_media, tmp_path, mmkg):
    graph = stored_only(shared_media / "librivox_0870.wav", tmp_path)
    version = graph.version
    result = mmkg("enrich", graph.uri, "--speech", "--entities", "--json")
    assert (result.code, result.json["entity_links"]) == (0, 1)
    graph.refresh()
    (((source, edge_type, name), confidence),) = links(graph).items()
    assert (edge_type, name[:9], graph.version) == ("MENTIONED", "John Dash", version + 1)
    assert name in next(node.text for node in nodes(graph, "AUDIO_SEGMENT") if node.id == source)
    assert 0.7 < confidence <= 1


def test_entities_added_later_equal_those_of_ingest(carphone, tmp_path):
    sparse = {"frames_per_second": 0.3}
    graph = stored_only(carphone, tmp_path, **sparse)
    (clip,), (frame, *_) = nodes(graph, "VIDEO_CLIP"), nodes(graph, "IMAGE")
    tagged = {"source_id": frame.id, "target_id": "e", "type": "APPEARS_IN", "origin": "tag"}
    graph.append(entities=[{"id": "e", "type": "PERSON", "name": "Al"}], semantic_edges=[tagged])

    report = graph.enrich(entities=True)
    found = links(graph)
    del found[frame.id, "APPEARS_IN", "Al"]
    assert report.entity_links == len(found)
    for node in (frame, clip):
        assert found[node.id, "APPEARS_IN", "person"] > 0.9
        assert found[node.id, "CONTAINS", "tie"] > 0.9

    at_once = colour_graph(tmp_path / "at_once")
    MediaIngestor(at_once, entities=True, **sparse).ingest(carphone)
    assert links(at_once) == pytest.approx(found)
    version = graph.version
    assert (graph.enrich(entities=True), graph.version) == (EnrichReport(), version)


def test_each_scenes_keyframe_is_captioned_once_or_not_at_all(carphone, tmp_path, serve_chat):
    graph = stored_only(carphone, tmp_path, max_clip_seconds=3)
    scenes = len(nodes(graph, "VIDEO_CLIP"))
    with scripted_server(says("A man."), Response("gone", 404), says("A man in a car.")) as server:
        serve_chat(server)
        with pytest.raises(ModelError, match="gone"):
            graph.enrich(captions=True)
        assert not any(frame.text for frame in nodes(graph, "IMAGE"))
        assert graph.enrich(captions=True) == EnrichReport(captions=scenes, text_vectors=scenes)
        assert graph.enrich(captions=True) == EnrichReport()
    assert len(server.requests) == 2 + scenes

    captioned = {frame.id for frame in nodes(graph, "IMAGE") if frame.text == "A man in a car."}
    assert len({clip for part, clip in edges(graph, "PART_OF") if part in captioned}) == scenes == 2
    assert set(text_vectors(graph)) == captioned
    expected = pytest.approx(SentenceModel().embed(["A man in a car."])[0].tolist(), abs=1e-5)
    assert all(row["vector"] == expected for row in text_vectors(graph).values())


def test_a_scene_that_the_model_fails_on_is_reported_and_captioned_later(
    carphone, tmp_path, serve_chat, waits
):
    graph, failures = colour_graph(tmp_path / "graph"), [Response("gone", 504)] * 4
    with scripted_server(*failures, says("A man."), *failures, says("A car.")) as server:
        serve_chat(server)
        result = MediaIngestor(graph, captions=True, max_clip_seconds=3).ingest(carphone)
        assert result.status == "added"
        (warning,) = result.warnings
        assert warning.startswith("1 scene(s) have no caption")
        assert "504: gone" in warning
        assert graph.enrich(captions=True).errors == (f"{carphone.name}: {warning}",)
        assert graph.enrich(captions=True) == EnrichReport(captions=1, text_vectors=1)
    assert {frame.text for frame in nodes(graph, "IMAGE")} == {"A man.", "A car.", None}


def test_a_broken_payload_is_reported_and_appended_text_gets_its_vector(tmp_path, mmkg):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    times = {"start_time": 0.0, "end_time": 1.0}
    graph.append(
        [
            {"id": "bad", "type": "VIDEO_CLIP", "blob_data": b"junk", "asset_id": "a", **times},
            {"id": "note", "type": "IMAGE", "text": "a red car", **times},
        ]
    )
    result = mmkg("enrich", graph.uri, "--speech")
    assert result.code == 1
    assert result.err.startswith("error: a: ")
    assert "1 text vector" in result.out
    graph.refresh()
    assert list(text_vectors(graph)) == ["note"]
    with pytest.raises(NotFoundError, match=r"nothing\.mp4"):
        graph.enrich(video_ids=["nothing.mp4"])
