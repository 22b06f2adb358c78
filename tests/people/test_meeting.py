"""One recording with two speakers, slides and a laugh, from ingest to the showcase requests."""

import numpy as np
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.media.sound import read_samples
from support.footage import probe
from support.meeting import meeting

NOBODY_LAUGHS = """AND NOT EXISTS {
  MATCH (l:AudioSegment)-[:CONTAINS]->(:Sound {name: "laughter"}) WHERE temporal_overlaps(l, f) }"""
QUERY = f"""
MATCH (s:AudioSegment)-[:SPOKEN_BY]->(:Person {{name: "CEO"}}), (f:Frame)
WHERE text_match(s, "budget") > 0 AND 0 <= temporal_gap(s, f) <= 10
  AND relevance(f, "a chart") > 0.5
  {NOBODY_LAUGHS}
RETURN s.text, f.blob_data, toFloat(f.start_time) AS time"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory, labelled):
    folder = tmp_path_factory.mktemp("meeting")
    laughs = (labelled / f"sounds/laughter_{number}.flac" for number in (1, 2, 1))
    laugh = np.concatenate([read_samples(each.read_bytes()) for each in laughs])
    graph = MediaGraph.create(folder / "library")
    MediaIngestor(graph, people=True, language="en").ingest(meeting(folder / "meeting.mp4", laugh))
    graph.name_person("Voice1", "CEO")
    return graph


def charts(graph, query):
    """The times at which the charts that a query finds come on."""
    times = graph.query(query)["time"].to_pylist()
    return {max(start for start in (0, 6, 10, 18, 20, 28, 30) if start <= time) for time in times}


def test_the_ceo_says_budget_a_chart_follows_and_nobody_laughs(graph):
    assert charts(graph, QUERY) == {6}
    for row in graph.query(QUERY).to_pylist():
        assert "morning" in row["s.text"]
        assert row["f.blob_data"].startswith(b"\xff\xd8")
    assert charts(graph, QUERY.replace(NOBODY_LAUGHS, "")) == {6, 28}
    assert charts(graph, QUERY.replace(' {name: "CEO"}', "")) == {6, 18}


def test_a_supercut_of_laughter_is_the_laugh(graph, mmkg, tmp_path):
    result = mmkg("supercut", graph.uri, "laughter", "--output", tmp_path / "out.mp4", "--json")
    assert result.json["parts"] == 1
    [moment] = graph.search("laughter", 1)
    assert (moment.timestamp_start, moment.timestamp_end) == pytest.approx((27, 30.8), abs=2)
    assert 2 < float(probe(tmp_path / "out.mp4")["format"]["duration"]) < 8


def test_the_transcript_and_the_list_have_both_speakers(graph, mmkg):
    lines = graph.transcript("meeting.mp4", "txt")
    assert lines.index("CEO") < lines.index("Voice2") < lines.rindex("CEO")
    ceo, other, *_ = mmkg("people", graph.uri, "--json").json
    assert (ceo["name"], ceo["is_named"], other["is_named"]) == ("CEO", True, False)
    assert 4 < ceo["seconds_heard"] < 11
    assert 2 < other["seconds_heard"] < 6
