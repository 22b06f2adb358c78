import shutil

import numpy as np
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.media.sound import encode_wav
from support.footage import nodes

CARPHONE, BIKES = "carphone_pristine.mp4", "bikes.mp4"
CEO_QUERY = """
MATCH (p:Person {name: "CEO"})<--(c:VideoClip)
WHERE vector.similarity(c.embedding, $smile_vector) > 0.8
RETURN c.blob_data
"""


@pytest.fixture(scope="module")
def ingested(tmp_path_factory, bikes, carphone, people_models):
    folder = tmp_path_factory.mktemp("tag")
    (folder / "hum.wav").write_bytes(encode_wav(np.zeros(16_000)))
    ingestor = MediaIngestor(MediaGraph.create(folder / "graph"), speech=False)
    for path in (bikes, carphone, folder / "hum.wav"):
        ingestor.ingest(path)
    return folder / "graph"


@pytest.fixture
def graph(ingested, tmp_path):
    return MediaGraph.open(shutil.copytree(ingested, tmp_path / "graph"))


def of(graph, video, node_type):
    return nodes(graph, node_type, graph.resolve_asset(video))


def tagged(graph, name):
    cypher = "MATCH (n:Media)-[r]->(:Entity {name: $name}) RETURN n.id AS id, type(r) AS edge"
    return sorted((r["id"], r["edge"]) for r in graph.query(cypher, {"name": name}).to_pylist())


def test_the_ceo_query_finds_a_clip_tagged_by_an_example(graph, man_in_car, tmp_path, mmkg):
    man_in_car.save(tmp_path / "ceo.png")
    result = mmkg("tag", graph.uri, "CEO", "--like", tmp_path / "ceo.png", "--json")
    (clip,), frames = of(graph, CARPHONE, "VIDEO_CLIP"), of(graph, CARPHONE, "IMAGE")
    assert set(result.json["node_ids"]) == {clip.id, *(frame.id for frame in frames)}

    graph.refresh()
    rows = graph.query(CEO_QUERY, {"smile_vector": frames[0].embedding})
    assert rows.column(0).to_pylist() == [clip.payload]


def test_a_range_that_is_one_scene_tags_its_clip_and_frames_and_no_neighbour(graph):
    graph.tag("Wall", "location", video_id=BIKES, start=5.48, end=7.48)
    inside = [*of(graph, BIKES, "VIDEO_CLIP"), *of(graph, BIKES, "IMAGE")]
    expected = [(node.id, "CONTAINS") for node in inside if 5.47 < node.start < 7.47]
    assert tagged(graph, "Wall") == sorted(expected)
    assert len(expected) >= 3


def test_an_instant_tags_the_clip_that_holds_it(graph):
    report = graph.tag("Taxi", "OBJECT", video_id=BIKES, start=4.5, end=4.5)
    assert report.node_ids == (of(graph, BIKES, "VIDEO_CLIP")[2].id,)


def test_a_frame_tags_its_clip_and_tagging_again_changes_nothing(graph):
    frame, clip = of(graph, BIKES, "IMAGE")[0], of(graph, BIKES, "VIDEO_CLIP")[0]
    name = 'Zo\N{LATIN SMALL LETTER E WITH DIAERESIS} "Z" O\'Neil'
    first = graph.tag(name, node_ids=[frame.id, frame.id])
    version = graph.version
    assert graph.tag(' Zoe\N{COMBINING DIAERESIS}  "Z" O\'Neil', node_ids=[frame.id]) == first
    assert graph.version == version
    assert tagged(graph, name) == sorted([(frame.id, "APPEARS_IN"), (clip.id, "APPEARS_IN")])


def test_an_appended_entity_is_reused_and_sound_mentions_it(graph):
    graph.append(entities=[{"id": "employee-1", "type": "PERSON", "name": "CEO"}])
    assert graph.tag("CEO", video_id="hum.wav").entity_id == "employee-1"
    assert tagged(graph, "CEO") == [(of(graph, "hum.wav", "AUDIO_SEGMENT")[0].id, "MENTIONED")]


def test_an_example_like_nothing_in_the_range_says_how_near_it_came(graph):
    example = of(graph, CARPHONE, "IMAGE")[0].payload
    with pytest.raises(NotFoundError, match=r"similarity of 0\.8 .* the nearest is at 0\.[0-7]"):
        graph.tag("Car", "OBJECT", like=example, video_id=BIKES)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        (" ", {"video_id": BIKES}, InvalidInputError, "a name needs"),
        ("A", {"type": "pet", "video_id": BIKES}, InvalidInputError, "PERSON, OBJECT, LOCATION"),
        ("A", {}, InvalidInputError, "say what to tag"),
        ("A", {"node_ids": ["x"], "video_id": BIKES}, InvalidInputError, "either"),
        ("A", {"node_ids": ["x"], "start": 1}, InvalidInputError, "needs the video"),
        ("A", {"node_ids": []}, InvalidInputError, "at least one"),
        ("A", {"node_ids": ["x"]}, NotFoundError, "'x'"),
        ("A", {"video_id": BIKES, "start": 5, "end": 2}, InvalidInputError, "before its start"),
        ("A", {"video_id": BIKES, "start": float("nan")}, InvalidInputError, "seconds"),
        ("A", {"video_id": BIKES, "start": 60}, NotFoundError, "nothing in that time range"),
        ("A", {"video_id": BIKES, "threshold": 0.5}, InvalidInputError, "example picture"),
        ("A", {"like": b"", "threshold": 80}, InvalidInputError, "between -1 and 1"),
        ("A", {"like": "ceo.png"}, InvalidInputError, "pathlib.Path"),
    ],
)
def test_a_bad_tag_is_refused_and_stores_nothing(ingested, name, options, error, message):
    graph = MediaGraph.open(ingested)
    version = graph.version
    with pytest.raises(error, match=message):
        graph.tag(name, **options)
    assert MediaGraph.open(ingested).version == version
