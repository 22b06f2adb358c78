"""One query over words, pictures and time, on appended rows."""

import io

from lance_mmkg import MediaGraph
from lance_mmkg.models import DEFAULT_PICTURE_MODEL, picture_model
from PIL import ImageDraw
from support.searching import node
from support.slides import LIGHT, slide
from support.small_graph import rows_of

QUERY = """
// The CEO says "budget", a chart is on screen within ten seconds, and nobody laughs at it.
MATCH (s:AudioSegment)-[:SPOKEN_BY]->(:Person {name: "CEO"}), (f:Frame)
WHERE text_match(s, "budget") > 0 AND 0 <= temporal_gap(s, f) <= 10 AND relevance(f, "a chart") > 0.5
  AND NOT EXISTS { MATCH (l:AudioSegment)-[:CONTAINS]->(:Sound {name: "laughter"}) WHERE temporal_overlaps(l, f) }
RETURN s.text, f.blob_data
"""  # noqa: E501


def chart():
    picture = slide("Sales by quarter", theme=LIGHT)
    pen = ImageDraw.Draw(picture)
    pen.line([(70, 80), (70, 320), (590, 320)], "black", 3)
    for number, height in enumerate([60, 110, 150, 220]):
        pen.rectangle((110 + 120 * number, 320 - height, 190 + 120 * number, 320), "steelblue")
    picture.save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def test_the_opening_query_runs_on_appended_rows(footage, tmp_path):
    street = footage.payloads([footage.search("a bicycle")[0].frame_id])[0]
    model = picture_model(DEFAULT_PICTURE_MODEL)
    vectors = dict(zip([chart(), street], model.embed_images([chart(), street]), strict=True))

    def frame(second, picture, asset="talk"):
        row = node(f"{asset}-{second}", "IMAGE", second, second, asset)
        return row | {"blob_data": picture + b"%d" % second, "embedding": vectors[picture]}

    def link(source, kind, target):
        return {"source_id": source, "type": kind, "target_id": target}

    graph = MediaGraph.create(tmp_path / "library")
    graph.append(
        [
            node("ceo-budget", "AUDIO_SEGMENT", 0, 4, "talk", text="Our budgets doubled."),
            node("laugh", "AUDIO_SEGMENT", 7, 9, "talk"),
            node("cfo-budget", "AUDIO_SEGMENT", 20, 24, "talk", text="The budget is tight."),
            node("ceo-other", "AUDIO_SEGMENT", 40, 44, "talk", text="Thank you all."),
            *(frame(second, chart()) for second in [3, 4, 7, 9, 14, 15, 25, 45]),
            frame(5, street),
            frame(6, chart(), "another talk"),
        ],
        semantic_edges=[
            link("ceo-budget", "SPOKEN_BY", "ceo"),
            link("cfo-budget", "SPOKEN_BY", "cfo"),
            link("ceo-other", "SPOKEN_BY", "ceo"),
            link("laugh", "CONTAINS", "laughter"),
        ],
        entities=[
            {"id": "ceo", "type": "PERSON", "name": "CEO"},
            {"id": "cfo", "type": "PERSON", "name": "CFO"},
            {"id": "laughter", "type": "SOUND", "name": "laughter"},
        ],
    )
    due = [["Our budgets doubled.", chart() + b"%d" % second] for second in [4, 9, 14]]
    assert sorted(rows_of(graph.query(QUERY))) == sorted(due)
