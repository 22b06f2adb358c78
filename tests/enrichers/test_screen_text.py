"""Text on screen, from the frames to search and the agent."""

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.agent.evidence import Footage
from lance_mmkg.knowledge import screens
from PIL import Image, ImageDraw
from support.company import rows
from support.footage import quiet_ingestor
from support.slides import LIGHT, SIZE, slide, talk

BUDGET = slide("Quarterly budget", "Warehouse rent doubled")
HIRING = slide("Hiring plans", "Engineers in Lisbon")
MORE_HIRING = slide("Hiring plans", "Engineers in Lisbon", "Translators next spring")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen-text")
    graph = MediaGraph.create(folder / "graph")
    video = talk(folder / "talk.mp4", [BUDGET, HIRING, MORE_HIRING, BUDGET])
    MediaIngestor(graph, speech=False, sounds=False, ocr=True).ingest(video)
    return graph


def test_each_line_is_stored_once_for_each_time_that_it_is_shown(graph):
    spans = "MATCH (t:ScreenText)-[:PART_OF]->(:Frame) WHERE text_match(t, $word) > 0 "
    spans += "RETURN toFloat(t.start_time) AS start, toFloat(t.end_time) ORDER BY start"
    shown = {"warehouse": [0, 2, 6, 8], "lisbon": [2, 6], "translator": [4, 6]}
    for word, times in shown.items():
        found = graph.query(spans, {"word": word}).to_pylist()
        assert [time for row in found for time in row.values()] == pytest.approx(times, abs=1.01)


def test_a_box_lies_round_its_line(graph):
    [(box,)] = rows(graph, "MATCH (t:ScreenText) WHERE t.text STARTS WITH 'Hiring' RETURN t.box")
    left, top, right, bottom = ImageDraw.Draw(HIRING).textbbox(
        (40, 30), "Hiring plans", font_size=25
    )
    width, height = SIZE
    drawn = [left / width, top / height, (right - left) / width, (bottom - top) / height]
    assert list(box.values()) == pytest.approx(drawn, abs=0.05)


def test_search_finds_the_slide_of_a_word(graph):
    best = graph.search("Lisbon")[0]
    assert best.score > 0.5 and best.chunk_type == "visual"
    assert 1.9 <= best.timestamp_start < best.timestamp_end <= 6.1
    assert "Engineers in Lisbon" in best.content and "Hiring plans" in best.content
    assert all(graph.payloads([best.chunk_id, *best.node_ids]))
    assert all(moment.score < 0.5 for moment in graph.search("giraffe"))
    assert graph.search("Lisbon", include_visual=False) == []


def test_an_entity_in_a_later_frame_keeps_the_lines_that_are_still_shown(graph):
    graph.tag("Ada", video_id="talk.mp4", start=4.5, end=5.5)
    assert graph.search("Lisbon", entities=["Ada"])[0].score > 0.5
    assert all(moment.score < 0.5 for moment in graph.search("warehouse", entities=["Ada"]))


def test_a_line_that_is_only_akin_to_the_query_is_no_likely_match(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    place = {"start_time": 0, "end_time": 0, "box": {"x": 0, "y": 0, "width": 1, "height": 1}}
    graph.append(
        [{"id": t, "type": "SCREEN_TEXT", "text": t, **place} for t in ("glacier", "payroll")]
    )
    assert graph.search("volcano")[0].score < 0.5
    assert [(it.content, it.score > 0.5) for it in graph.search("salaries", 1)] == [
        ("payroll", True)
    ]


def test_the_agent_is_told_what_is_on_screen(graph):
    footage = Footage(graph, graph.resolve_asset("talk.mp4"))
    told = footage.evidence(footage.source(footage.frames(0, 1)), []).text
    assert "On screen: Quarterly budget Warehouse rent doubled" in told and "Lisbon" not in told


def test_only_what_is_new_on_screen_is_read(monkeypatch):
    read, areas = screens.read_lines, []
    monkeypatch.setattr(screens, "read_lines", lambda *it: areas.append(it[0].size) or read(*it))
    with_inset = MORE_HIRING.copy()
    with_inset.paste("teal", (540, 280, 630, 350))
    found = list(screens.screens_in([BUDGET, BUDGET, MORE_HIRING, with_inset, BUDGET]))
    assert len(areas) <= 5 and areas[-1] < areas[0] / 4
    assert found[0].lines == found[1].lines == found[4].lines != found[2].lines == found[3].lines


def test_photos_are_read_later_and_only_once(tmp_path):
    slide("Fire exit", theme=LIGHT).save(tmp_path / "sign.png")
    Image.new("RGB", (3, 2)).save(tmp_path / "speck.png")
    ingestor = quiet_ingestor(tmp_path / "graph")
    for name in ("sign.png", "speck.png"):
        ingestor.ingest(tmp_path / name)
    graph = ingestor.graph
    report = graph.enrich(ocr=True)
    assert (report.regions, report.errors) == (1, ())
    version = graph.version
    assert rows(graph, "MATCH (t:ScreenText) RETURN t.text") == [("Fire exit",)]
    graph.enrich(ocr=True)
    assert graph.version == version
