"""The routes from which the page draws: lanes, thumbnails and nodes without their vectors."""

import io
from operator import itemgetter

import numpy as np
import pytest
from PIL import Image
from support.searching import node
from support.server import MARKUP, refusal

TIMES_AND_WORDS = itemgetter("timestamp_start", "timestamp_end", "content")


def lanes(client, video_id):
    return {
        (lane["kind"], lane["name"]): list(map(TIMES_AND_WORDS, lane["stretches"]))
        for lane in client.get(f"/videos/{video_id}/lanes").json()["lanes"]
    }


def picture(client, path):
    return Image.open(io.BytesIO(client.get(path).raise_for_status().content))


def test_lanes_hold_scenes_speakers_people_sounds_and_screen_text(known_client, video_id):
    found = lanes(known_client, video_id)
    cuts = [start for start, *_ in found.pop(("scenes", None))]
    assert cuts == [0, 1.2, 3.04, 5.48, 7.48, 9.68]
    assert found == {
        ("speaker", "Ada"): [(2, 4, "We have to cut the budget for next year.")],
        ("speaker", None): [(6, 8, MARKUP)],
        ("person", "Ada"): [(3.04, 5.48, "")],
        ("person", MARKUP): [(7.48, 9.68, "")],
        ("sound", "laughter"): [(4, 5.5, "")],
        ("screen_text", None): [(5.48, 7.48, f"TAXI {MARKUP}")],
    }


def test_a_person_is_there_for_a_frame_until_the_next_or_for_a_whole_clip(fresh, video_id):
    graph, client = fresh
    times = "RETURN n.id AS id, toFloat(n.start_time) AS time ORDER BY time"
    frames = graph.query(f"MATCH (n:Frame) WHERE 3.04 <= n.start_time < 5.48 {times}").to_pylist()
    last_clip = graph.query(f"MATCH (n:Clip) {times}")["id"][-1].as_py()
    graph.tag("Bo", node_ids=[frames[0]["id"], last_clip])
    assert lanes(client, video_id)["person", "Bo"] == [
        (3.04, frames[1]["time"], ""),
        (9.68, 10, ""),
    ]
    assert refusal(client.get("/videos/none/lanes")) == (404, "no video has the id 'none'")


def test_thumbnails_show_a_frame_the_middle_of_a_clip_and_a_region(known_client, known):
    cypher = "MATCH (f:Frame)-->(c:Clip) WHERE c.start_time = 3.04 RETURN c.id, f.id, "
    rows = known.query(cypher + "toFloat(f.start_time) AS time").to_pylist()
    middle = min(rows, key=lambda row: abs(row["time"] - 4.26))
    frame = picture(known_client, f"/thumbnails/{middle['f.id']}")
    assert frame.size == (480, 204)
    assert np.array_equal(frame, picture(known_client, f"/thumbnails/{middle['c.id']}"))
    assert picture(known_client, "/thumbnails/line-1-0").size == pytest.approx((320, 68), abs=1)
    for id_ in ("budget", "laughter", "none"):
        assert refusal(known_client.get(f"/thumbnails/{id_}"))[0] == 404


def test_a_clip_with_no_frames_is_decoded_for_its_thumbnail(fresh):
    graph, client = fresh
    payload = graph.query("MATCH (c:Clip) RETURN c.blob_data LIMIT 1")[0][0].as_py()
    graph.append(media=[node("a/b", "VIDEO_CLIP", 0, 1, None) | {"blob_data": payload}])
    assert picture(client, "/thumbnails/a%2Fb").size == (480, 204)


def test_a_node_can_come_with_the_size_of_its_vector(client):
    body = {"query": "MATCH (f:Frame) RETURN f LIMIT 1"}
    whole = client.post("/query", json=body).json()["rows"][0]["f"]
    sized = client.post("/query", json=body | {"vector_sizes": True}).json()["rows"][0]["f"]
    assert sized == whole | {"embedding": {"dimensions": len(whole["embedding"])}}
