"""Search over real footage with the real models."""

import json
import subprocess
import sys

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InvalidInputError, MediaError, NotFoundError

BICYCLE = "a bicycle leaning against a wall"


def starts(graph, clip_ids):
    query = "MATCH (c:Clip {id: $id}) RETURN c.start_time AS t"
    return [graph.query(query, {"id": clip})["t"][0].value / 1e6 for clip in clip_ids]


def test_something_shown_is_found_with_no_captions(footage):
    moments = footage.search(BICYCLE)
    best = moments[0]
    assert (best.video_name, best.chunk_type) == ("bikes.mp4", "visual")
    assert 7.4 < best.timestamp_start < best.timestamp_end
    assert best.play_id == best.clip_ids[0]
    assert footage.payloads([best.frame_id])[0].startswith(b"\xff\xd8")
    assert [m.score for m in moments] == sorted((m.score for m in moments), reverse=True)


@pytest.mark.parametrize(
    ("query", "chunk_id"),
    [
        ("When did the speaker mention the budget?", "said-1"),
        ("spending was reduced for the coming year", "said-1"),
        ("zoe okonkwo", "said-2"),
        ("LINDQVIST", "said-2"),
    ],
)
def test_speech_is_found_by_meaning_and_by_name(footage, query, chunk_id):
    best = footage.search(query)[0]
    assert (best.chunk_id, best.chunk_type) == (chunk_id, "audio")


def test_speech_plays_from_its_place_in_a_clip(footage):
    best = footage.search("Okonkwo")[0]
    assert (best.timestamp_start, best.timestamp_end) == (7.6, 9.5)
    assert best.content.endswith("left it there on Tuesday.")
    assert starts(footage, [best.play_id])[0] + best.play_offset == pytest.approx(7.6)


def test_speech_that_shares_words_does_not_beat_what_is_shown(footage):
    best = footage.search("a young man in a car")[0]
    assert (best.video_name, best.chunk_type) == ("carphone_pristine.mp4", "visual")


def test_nothing_scores_well_for_what_is_absent(footage):
    assert footage.search("an elephant in the savanna")[0].score < 0.5


def test_a_picture_finds_its_own_moment(footage, mmkg, tmp_path):
    frame_id = footage.search("a man with a red bow tie")[0].frame_id
    (jpeg,) = footage.payloads([frame_id])
    assert frame_id in footage.search(jpeg)[0].node_ids
    (tmp_path / "example.jpg").write_bytes(jpeg)
    found = mmkg("search", footage.uri, "--image", tmp_path / "example.jpg", "--json").json
    assert found[0]["video_name"] == "carphone_pristine.mp4"
    with pytest.raises(MediaError):
        footage.search(b"not a picture")


def test_filters(footage):
    assert {m.chunk_type for m in footage.search(BICYCLE, include_visual=False)} == {"audio"}
    assert {m.chunk_type for m in footage.search("budget", include_audio=False)} == {"visual"}
    elsewhere = footage.search(BICYCLE, video_ids=["carphone_pristine.mp4"])
    assert {m.video_name for m in elsewhere} == {"carphone_pristine.mp4"}
    assert footage.search(BICYCLE, video_ids=[elsewhere[0].video_id]) == elsewhere
    assert footage.search(BICYCLE, video_ids=[]) == []
    with pytest.raises(NotFoundError, match="nowhere"):
        footage.search(BICYCLE, video_ids=["nowhere"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": " \n"}, "empty"),
        ({"query": "x" * 2001}, "limit is 2,000"),
        ({"query": "\ud800"}, "Unicode"),
        ({"query": "x", "top_k": 0}, "top_k"),
        ({"query": "x", "include_visual": False, "include_audio": False}, "nothing to search"),
        ({"query": b"x", "include_visual": False}, "visual"),
    ],
)
def test_bad_arguments_name_their_cause(footage, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        footage.search(**arguments)


@pytest.mark.parametrize("query", ["') RETURN 1 //", "$id \\ % *", "the", "\0", "\U0001f6b2"])
def test_any_text_is_just_a_query(footage, query):
    assert len(footage.search(query, top_k=2)) == 2


def test_the_command(footage, mmkg):
    listed = mmkg("search", footage.uri, "budget", "-k", 1)
    assert "bikes.mp4#t=5.5,7.0" in listed.out
    spoken = mmkg("search", footage.uri, "budget", "--no-visual", "--video", "bikes.mp4", "--json")
    assert sorted(moment["chunk_id"] for moment in spoken.json) == ["said-0", "said-1", "said-2"]
    refused = mmkg("search", footage.uri)
    assert (refused.code, refused.err) == (1, "error: give either a text or --image\n")


def test_the_command_starts_without_what_it_does_not_use(footage):
    command = [sys.executable, "-X", "importtime", "-m", "lance_mmkg.cli", "search", footage.uri]
    ran = subprocess.run([*command, "budget", "--json"], capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)[0]["chunk_id"] == "said-1"
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "sentencepiece" in imported
    unused = {"onnxruntime", "pandas.core", "torch", "ftfy", "lance_mmkg.cli.ingest"}
    assert imported.isdisjoint(unused)


def test_the_command_can_still_load_pytorch(footage):
    program = "from lance_mmkg.cli import main; main(); import lance_mmkg.models.clip"
    command = [sys.executable, "-c", program, "search", footage.uri, "budget"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "leaked" not in ran.stderr


def test_a_query_starts_without_pandas(footage):
    command = [sys.executable, "-X", "importtime", "-m", "lance_mmkg.cli", "query", footage.uri]
    cypher = "MATCH (n:Media {id: 'said-1'}) RETURN n.start_time, n"
    ran = subprocess.run([*command, cypher], capture_output=True, text=True, check=True)
    assert "1970-01-01T00:00:05.500000" in ran.stdout
    assert "pandas.core" not in ran.stderr


def test_ingested_speech_is_found(tmp_path, shared_media):
    graph = MediaGraph.create(tmp_path / "library")
    for name in ("librivox_0880.wav", "librivox_0890.wav"):
        MediaIngestor(graph).ingest(shared_media / name)
    best = graph.search("Who talks about selfishness?")[0]
    assert (best.video_name, best.play_id) == ("librivox_0890.wav", best.chunk_id)
    assert best.frame_id is None
