import io

import av
import pytest
from PIL import Image
from support.server import refusal


def first_id(library, label):
    cypher = f"MATCH (n:{label}) RETURN n.id ORDER BY n.start_time LIMIT 1"
    return library.query(cypher)[0][0].as_py()


def seconds(film):
    with av.open(io.BytesIO(film)) as container:
        return container.duration / av.time_base


@pytest.fixture(scope="module")
def clip(library):
    node_id = first_id(library, "Clip")
    return f"/media/{node_id}", library.payloads([node_id])[0]


@pytest.mark.parametrize(
    ("label", "content_type"),
    [("Frame", "image/jpeg"), ("Clip", "video/mp4"), ("AudioSegment", "audio/wav")],
)
def test_a_payload_is_served_with_its_type(client, library, label, content_type):
    node_id = first_id(library, label)
    response = client.get(f"/media/{node_id}")
    assert response.headers["content-type"] == content_type
    assert response.content == library.payloads([node_id])[0]


@pytest.mark.parametrize(
    ("asked", "part"),
    [
        ("0-99", slice(0, 100)),
        ("0-0", slice(0, 1)),
        ("100-", slice(100, None)),
        ("-50", slice(-50, None)),
        ("-99999999", slice(None)),
        ("10-99999999", slice(10, None)),
    ],
)
def test_a_range_gives_those_bytes(client, clip, asked, part):
    url, payload = clip
    response = client.get(url, headers={"Range": f"bytes={asked}"})
    start, stop, _ = part.indices(len(payload))
    assert response.status_code == 206
    assert response.headers["content-range"] == f"bytes {start}-{stop - 1}/{len(payload)}"
    assert response.content == payload[part]


@pytest.mark.parametrize("asked", ["99999999-", "-0", "9-5"])
def test_an_empty_range_is_refused(client, clip, asked):
    url, payload = clip
    response = client.get(url, headers={"Range": f"bytes={asked}"})
    assert response.status_code == 416
    assert response.headers["content-range"] == f"bytes */{len(payload)}"


@pytest.mark.parametrize(
    "headers",
    [{"Range": "bytes=0-1,5-6"}, {"Range": "pages=1"}, {"Range": "bytes=0-1", "If-Range": '"a"'}],
)
def test_a_range_that_is_not_served_gives_everything(client, clip, headers):
    response = client.get(clip[0], headers=headers)
    assert (response.status_code, response.content) == (200, clip[1])


def test_head_gives_the_size(client, clip):
    response = client.head(clip[0])
    assert response.headers["content-length"] == str(len(clip[1]))
    assert response.headers["accept-ranges"] == "bytes"


def test_an_id_is_never_a_path(client, bikes):
    assert refusal(client.get(f"/media/{bikes}")) == (404, f"no media node has the id '{bikes}'")


def test_users_own_payloads_are_served_inertly(fresh):
    graph, client = fresh
    page, large = b"<html><script>alert(1)</script>", bytes(range(256)) * 10_000
    payloads = {"a/b c?.html": page, "large": large, "empty": b"", "none": None}
    node = {"type": "IMAGE", "start_time": 0.0, "end_time": 0.0}
    graph.append(media=[{"id": key, "blob_data": data, **node} for key, data in payloads.items()])
    response = client.get("/media/a%2Fb%20c%3F.html")
    assert response.content == page
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["x-content-type-options"] == "nosniff"
    assert client.get("/media/large").content == large
    assert client.get("/media/empty").content == b""
    assert refusal(client.get("/media/none")) == (404, "the node 'none' has no payload")


def test_a_thumbnail_is_small_and_shows_the_time_asked_for(client, video_id):
    start, late, past_the_end = (
        client.get(f"/videos/{video_id}/thumbnail", params={"t": t}).content for t in (0, 6, 99)
    )
    assert Image.open(io.BytesIO(start)).size == (480, 204)
    assert len({start, late, past_the_end}) == 3
    assert client.get("/videos/nothing/thumbnail").status_code == 404


def test_a_supercut_lasts_as_long_as_its_clips(client, video_id):
    chunks = client.get(f"/videos/{video_id}/timeline").json()["chunks"]
    clips = [chunk for chunk in chunks if chunk["type"] == "VIDEO_CLIP"][2::-2]
    response = client.post("/supercut", json={"node_ids": [clip["chunk_id"] for clip in clips]})
    assert response.headers["content-type"] == "video/mp4"
    assert response.headers["content-disposition"] == 'attachment; filename="supercut.mp4"'
    expected = sum(clip["timestamp_end"] - clip["timestamp_start"] for clip in clips)
    assert seconds(response.content) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"node_ids": ["nothing"]}, 404, "nothing"),
        ({}, 422, "either moments or node_ids"),
        ({"moments": [{"video_id": "a", "timestamp_start": 0, "timestamp_end": 1}]}, 404, "'a'"),
        (
            {"moments": [{"video_id": "a", "timestamp_start": 0, "timestamp_end": 1e4}]},
            422,
            "7,200",
        ),
        ({"node_ids": []}, 422, "at least 1"),
        ({"node_ids": ["a"] * 501}, 422, "at most 500"),
        ({"node_ids": ["a"], "path": "out.mp4"}, 422, "path: Extra inputs"),
    ],
)
def test_a_bad_supercut_is_refused(client, body, status, cause):
    response = client.post("/supercut", json=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_speech_across_a_cut_plays_to_its_end(client):
    hit = client.post("/search", json={"query": "the budget"}).json()["results"][0]
    url, offset = hit["url"].split("#t=")
    film = client.get(url).content
    # The words run from 2 s to 4 s, in the clips from 1.2 s to 3.04 s and on to 5.48 s.
    assert float(offset) == pytest.approx(2 - 1.2)
    assert seconds(film) == pytest.approx(5.48 - 1.2, abs=0.08)
    assert client.get(url, headers={"Range": "bytes=1000-"}).content == film[1000:]
