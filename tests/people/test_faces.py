import io
import pickle
import shutil
from datetime import timedelta

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.ingest.asset import stage_asset
from lance_mmkg.ingest.files import MediaFile
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.models.faces import find_faces
from PIL import Image, ImageOps
from support.footage import ColourEmbedder, quiet_ingestor
from support.server import running

VECTORS = """
    MATCH (n)-[r]->(p:Person) WHERE r.biometric_vector IS NOT NULL
    MATCH (a:Asset {id: n.asset_id}) RETURN DISTINCT p.name AS person, a.name AS file"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory, carphone, shared_media):
    """Two photos of the man in the car, one of a woman, and one of both."""
    folder = tmp_path_factory.mktemp("photos")
    man = payload_pictures(carphone.read_bytes())[0]
    film = payload_pictures((shared_media / "friday.mp4").read_bytes())[0]
    woman, both = film.crop((330, 20, 500, 220)), Image.new("RGB", (400, 200))
    both.paste(man), both.paste(woman, (220, 0))
    large = ImageOps.mirror(man).resize((1920, 1440)).rotate(12)
    for name, picture in {"man": man, "large": large, "woman": woman, "both": both}.items():
        picture.save(folder / f"{name}.jpg", quality=95)
    return folder


@pytest.fixture(scope="module")
def ingested(tmp_path_factory, carphone, photos):
    ingestor = quiet_ingestor(tmp_path_factory.mktemp("faces") / "graph", people=True)
    ingestor.ingest(carphone, name="car.mp4")
    ingestor.ingest(photos / "both.jpg")
    return ingestor.graph.uri


@pytest.fixture
def graph(ingested, tmp_path):
    return MediaGraph.open(shutil.copytree(ingested, tmp_path / "graph"), embedder=ColourEmbedder())


def ingestor_of(graph):
    return MediaIngestor(graph, people=True, speech=False, sounds=False)


def files(graph):
    """By person, the files that they are in."""
    names = {asset["id"]: asset["name"] for asset in graph.assets().to_pylist()}
    return {person.name: {names[id_] for id_ in person.assets} for person in graph.people()}


def vectors(graph):
    return {tuple(row.values()) for row in graph.query(VECTORS).to_pylist()}


def test_nothing_biometric_is_stored_unless_asked_for(tmp_path, carphone, mmkg):
    ingestor = quiet_ingestor(tmp_path / "graph")
    ingestor.ingest(carphone)
    assert "biometric_vector" not in ingestor.graph.table("SemanticEdges").schema.names
    assert "nobody" in mmkg("people", ingestor.graph.uri).out
    ingestor.graph.enrich(people=True)
    assert files(ingestor.graph) == {"Face1": {carphone.name}}


def test_faces_have_boxes_and_people_hold_across_files(graph, mmkg):
    assert files(graph) == {"Face1": {"car.mp4", "both.jpg"}, "Face2": {"both.jpg"}}
    cypher = """
        MATCH (:Person {name: "Face2"})<-[:DEPICTS]-(r:Face)-[:PART_OF]->(:Frame)
        RETURN r.box.x + r.box.width / 2, r.box.y + r.box.height / 2"""
    [centre] = graph.query(cypher).to_pylist()
    assert list(centre.values()) == pytest.approx([0.75, 0.46], abs=0.06)
    assert graph.query("MATCH (c:Clip)-[:APPEARS_IN]->(:Person) RETURN c.id").num_rows == 1
    assert mmkg("people", graph.uri).out.splitlines()[1].split() == [
        *("0:00:04", "0:00:00", "2", "Face1")
    ]
    assert graph.check().ok


def test_a_name_holds_everywhere_and_in_later_files(graph, photos, mmkg):
    assert "CEO" in mmkg("people", graph.uri, "--name", "Face1", "CEO").out
    ingestor_of(graph).ingest(photos / "large.jpg")
    assert files(graph)["CEO"] == {"car.mp4", "both.jpg", "large.jpg"}
    ceo = graph.resolve_entity("CEO")
    assert graph.name_person("CEO", "Ada") == ceo
    with pytest.raises(InvalidInputError, match="a name needs"):
        graph.name_person("Ada", " ")


def test_merged_halves_are_both_recognised_later(graph, photos):
    graph.merge(*map(graph.resolve_entity, ["Face1", "Face2"]))
    for name in ("large.jpg", "woman.jpg"):
        ingestor_of(graph).ingest(photos / name)
    assert files(graph) == {"Face1": {"car.mp4", "both.jpg", "large.jpg", "woman.jpg"}}


def test_rival_writers_find_one_person_and_do_not_revive_a_deleted_one(tmp_path, photos):
    ingestor = quiet_ingestor(tmp_path / "graph", people=True)
    graph = ingestor.graph
    first, second, third = (
        pickle.dumps(stage_asset(graph, MediaFile.read(photos / name, None), ingestor.options)[1])
        for name in ("man.jpg", "large.jpg", "both.jpg")
    )
    graph.commit(pickle.loads(first))
    graph.name_person("Face1", "CEO")
    graph.commit(pickle.loads(second))
    assert files(graph) == {"CEO": {"man.jpg", "large.jpg"}}
    graph.delete(graph.resolve_entity("CEO"))
    graph.commit(pickle.loads(third))
    assert files(graph) == {"Face1": {"both.jpg"}, "Face2": {"both.jpg"}}


def test_removing_an_asset_erases_its_vectors_and_whoever_was_only_there(graph):
    graph.remove("both.jpg")
    assert vectors(graph) == {("Face1", "car.mp4")}
    assert graph.query("MATCH (p:Person) RETURN p.name")[0].to_pylist() == ["Face1"]


def test_deleting_a_person_erases_their_vectors_from_the_disk(graph, tmp_path):
    cypher = """
        MATCH ()-[r:DEPICTS]->(:Person {name: "Face1"}) WHERE r.biometric_vector IS NOT NULL
        RETURN r.biometric_vector LIMIT 1"""
    secret = graph.query(cypher)[0][0].as_py()[:16]

    def is_on_disk():
        paths = filter(lambda path: path.is_file(), (tmp_path / "graph").rglob("*"))
        return any(secret in path.read_bytes() for path in paths)

    assert is_on_disk()
    graph.delete(graph.resolve_entity("Face1"))
    graph.enrich(people=True)
    assert vectors(graph) == {("Face2", "both.jpg")}
    graph.compact(keep=timedelta(0))
    assert not is_on_disk()


def test_tag_by_example_names_the_person_with_that_face(graph, photos):
    graph.tag("CEO", like=photos / "large.jpg")
    assert files(graph) == {"CEO": {"car.mp4", "both.jpg"}, "Face2": {"both.jpg"}}
    graph.tag("Driver", like=photos / "man.jpg")
    assert files(graph).keys() == {"CEO", "Driver", "Face2"}
    graph.untag("CEO", like=photos / "man.jpg", video_id="car.mp4")
    assert files(graph)["CEO"] == {"both.jpg"}
    assert ("CEO", "car.mp4") not in vectors(graph)


def test_tag_by_example_within_a_video_names_nobody_elsewhere(graph, photos):
    graph.tag("CEO", like=photos / "man.jpg", video_id="car.mp4")
    assert files(graph)["CEO"] == {"car.mp4"}
    with pytest.raises(NotFoundError, match="no frame shows the face"):
        graph.tag("CFO", like=photos / "woman.jpg", video_id="car.mp4")


def test_tag_by_example_needs_no_stored_faces_and_stores_none(tmp_path, photos):
    ingestor = quiet_ingestor(tmp_path / "graph")
    for name in ("large.jpg", "woman.jpg"):
        ingestor.ingest(photos / name)
    frame = {"type": "IMAGE", "start_time": 0, "end_time": 0}
    ingestor.graph.append([frame | {"id": "bare"}, frame | {"id": "junk", "blob_data": b"junk"}])
    ingestor.graph.tag("CEO", like=photos / "man.jpg")
    assert files(ingestor.graph) == {"CEO": {"large.jpg"}}
    assert "biometric_vector" not in ingestor.graph.table("SemanticEdges").schema.names


def test_an_example_needs_just_one_face(graph, photos):
    version = graph.version
    for size in ((1, 1), (3000, 2), (640, 480)):
        with pytest.raises(InvalidInputError, match="shows no face"):
            graph.tag("CEO", like=encode_jpeg(Image.new("RGB", size, "tan")))
    with pytest.raises(InvalidInputError, match="shows 2 faces"):
        graph.tag("CEO", like=photos / "both.jpg")
    assert graph.version == version


def test_the_routes_list_show_and_name_people(graph):
    with running(graph, ingestor=object()) as client:
        man, woman = client.get("people").json()["people"]
        assert (man["name"], man["is_named"], man["voice_id"]) == ("Face1", False, None)
        assert man["seconds_seen"] == pytest.approx(4, abs=0.1)
        portrait = client.get(f"people/{woman['id']}/face").content
        assert Image.open(io.BytesIO(portrait)).size == (192, 192)
        assert len(find_faces(portrait)) == 1
        assert client.get("people/nobody/face").status_code == 404
        ids = {
            client.put(f"people/{p['id']}/name", json={"name": "A"}).json()["id"]
            for p in (man, woman)
        }
        assert [person["id"] for person in client.get("people").json()["people"]] == list(ids)
