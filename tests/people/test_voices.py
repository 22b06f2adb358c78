import shutil

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav, read_samples
from lance_mmkg.models.whisper import Word
from lance_mmkg.people.splitting import split_text
from support.footage import colour_graph, nodes, quiet_ingestor

SAID = """
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person)
    RETURN s.id AS id, s.text AS text, p.name AS name, toFloat(s.end_time) AS end
    ORDER BY s.asset_id, s.start_time"""


@pytest.fixture(scope="module")
def readings(labelled):
    """By reader, three utterances."""
    files = sorted((labelled / "voices").glob("*-*.flac"))
    sounds = [read_samples(file.read_bytes()) for file in files]
    return [sounds[first : first + 3] for first in range(0, len(sounds), 3)]


@pytest.fixture(scope="module")
def exchange(readings):
    """One reader cuts in on another after 3 seconds, with no pause."""
    return np.concatenate([readings[0][0][8000:56_000], readings[1][0][12_000:60_000]])


def segment(id_, sound, text="some words"):
    node = {"id": id_, "type": "AUDIO_SEGMENT", "asset_id": id_, "text": text, "start_time": 0}
    return node | {"end_time": len(sound) / SAMPLE_RATE, "blob_data": encode_wav(sound)}


def said(graph):
    return graph.query(SAID).to_pylist()


def test_readers_hold_across_files(tmp_path, readings):
    graph = colour_graph(tmp_path / "graph")
    graph.append(
        [
            segment(f"{take}-{reader}", sound)
            for reader, takes in enumerate(readings)
            for take, sound in enumerate(takes[:2])
        ]
    )
    graph.enrich(people=True)
    assert [row["name"] for row in said(graph)] == ["Voice1", "Voice2", "Voice3", "Voice4"] * 2


def test_a_sentence_is_cut_where_the_speaker_changes(tmp_path, exchange):
    (tmp_path / "two.wav").write_bytes(encode_wav(exchange))
    graph = colour_graph(tmp_path / "graph")
    MediaIngestor(graph, people=True, sounds=False, language="en").ingest(tmp_path / "two.wav")
    rows = said(graph)
    first = [row for row in rows if row["name"] == "Voice1"]
    assert {row["name"] for row in rows[len(first) :]} == {"Voice2"}
    assert first[-1]["end"] == pytest.approx(3, abs=0.5)
    version = graph.version
    graph.enrich(people=True)
    assert graph.version == version


def test_a_stored_segment_is_cut_and_its_parts_keep_its_words_tags_and_columns(tmp_path, exchange):
    graph = colour_graph(tmp_path / "graph")
    graph.add_columns("MediaNodes", pa.field("rating", pa.int64()))
    text = "This was corrected by Ada. It must stay as typed."
    graph.append([segment("both", exchange, text) | {"rating": 5}])
    graph.tag("Finance", "LOCATION", node_ids=["both"])
    mention = {"source_id": "both", "target_id": "ada", "type": "MENTIONED"}
    graph.append(
        entities=[{"id": "ada", "type": "PERSON", "name": "Ada"}], semantic_edges=[mention]
    )
    graph.enrich(people=True, language="en")

    parts = nodes(graph, "AUDIO_SEGMENT")
    assert [part.text for part in parts] == ["This was corrected by Ada.", "It must stay as typed."]
    assert [row["name"] for row in said(graph)] == ["Voice1", "Voice2"]
    assert sum(len(read_samples(part.payload)) for part in parts) == len(exchange)
    cypher = "MATCH (s)-[:MENTIONED]->(e) RETURN e.name, s.rating ORDER BY s.start_time, e.name"
    kept = graph.query(cypher).to_pydict()
    assert kept == {"e.name": ["Ada", "Finance", "Finance"], "s.rating": [5, 5, 5]}
    assert graph.table("TextVectors").count_rows() == 2
    assert graph.check().ok


def test_a_name_in_subtitles_teaches_a_voice_which_untag_takes_back(tmp_path, readings):
    ingestor = quiet_ingestor(tmp_path / "graph", people=True)
    for name, sound, cue in zip("ab", readings[2], ("<v Ada>Hello", "Goodbye"), strict=False):
        (tmp_path / f"{name}.wav").write_bytes(encode_wav(sound))
        (tmp_path / f"{name}.vtt").write_text(f"WEBVTT\n\n00:00.000 --> 00:06.000\n{cue}\n")
        ingestor.ingest(tmp_path / f"{name}.wav")
    graph = ingestor.graph
    assert [row["name"] for row in said(graph)] == ["Ada", "Ada"]

    copy = MediaGraph.open(shutil.copytree(graph.uri, tmp_path / "copy"))
    copy.untag("Ada", video_id="b.wav")
    assert [row["text"] for row in said(copy)] == ["Hello"]


def test_silence_a_click_and_a_laugh_make_nobody(tmp_path, readings):
    graph = colour_graph(tmp_path / "graph")
    graph.append([segment("a", np.zeros(3 * SAMPLE_RATE)), segment("b", np.ones(10) / 2)])
    graph.append([segment("c", readings[0][0], "Ha ha, hahaha!")])
    assert graph.enrich(people=True).errors == ()
    assert graph.people() == []


def heard(text):
    return [Word(f" {word}", at, at + 1, 1, "en") for at, word in enumerate(text.split())]


@pytest.mark.parametrize(
    ("text", "words", "changes", "parts"),
    [
        ("one two three four", "one two three four", [1.1], ["one", "two three four"]),
        ("Are you? Yes indeed", "are you yes indeed", [2.6], ["Are you?", "Yes indeed"]),
        ("one two three four", "one two three four", [1, 3], ["one", "two three", "four"]),
        ("one two three four", "one two three four", [0.1], ["", "one two three four"]),
        (
            "extraordinarily so, no no",
            "extraordinarily so no no",
            [1],
            ["extraordinarily", "so, no no"],
        ),
        ("- Hello.\n- Howdy.", "", [2], ["- Hello.", "- Howdy."]),
        ("你好吗。我很好", "", [2], ["你好吗。", "我很好"]),
    ],
)
def test_text_is_cut_between_the_words_nearest_a_change(text, words, changes, parts):
    assert split_text(text, heard(words), changes, 4) == parts


def test_a_voice_that_is_joined_to_a_face_is_that_person_in_later_files(
    tmp_path, readings, carphone
):
    ingestor = quiet_ingestor(tmp_path / "graph", people=True)
    ingestor.ingest(carphone)
    graph = ingestor.graph
    graph.append([segment("a", readings[3][0])])
    graph.enrich(people=True)
    graph.merge(graph.name_person("Face1", "CEO"), graph.resolve_entity("Voice1"))
    graph.append([segment("b", readings[3][1])])
    graph.enrich(people=True)
    [ceo] = graph.people()
    assert (ceo.name, len(ceo.assets)) == ("CEO", 3)
    assert ceo.seconds_heard == pytest.approx(sum(map(len, readings[3][:2])) / SAMPLE_RATE, abs=0.1)

    graph.drop_columns("SemanticEdges", "biometric_vector")
    assert graph.people() == [ceo]
    graph.append([segment("c", readings[3][0])])
    graph.enrich(people=True, video_ids=["c"])
    assert [row["name"] for row in said(graph)] == ["CEO", "CEO", "Voice1"]
