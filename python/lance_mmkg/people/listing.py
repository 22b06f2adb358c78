"""The people of a graph, with their time seen and heard."""

from dataclasses import dataclass

from lance_mmkg.errors import NotFoundError, needs_extra
from lance_mmkg.store import GraphStore
from lance_mmkg.store.schema import TAG_ORIGIN, UNNAMED_PERSON

_PORTRAIT_SIDE = 192
_PORTRAIT_MARGIN = 1.5

# The object detector's "person" stands for anybody, and a name that is only said for nobody there.
_PRESENT = f"""
    MATCH (n:Media)-[r]->(p:Person)
    WHERE p.name <> 'person' AND (type(r) IN ['APPEARS_IN', 'SPOKEN_BY']
                                  OR r.origin = '{TAG_ORIGIN}')
    RETURN p.id AS id, p.name AS name, collect(DISTINCT n.asset_id) AS assets"""
# A frame stands for the time until the next one, within its clip.
_SEEN = """
    MATCH (f:Frame)-[:APPEARS_IN]->(p:Person) WHERE p.name <> 'person'
    OPTIONAL MATCH (f)-[:PART_OF]->(c:Clip)
    OPTIONAL MATCH (f)-[:NEXT_FRAME]->(next:Frame)
    WITH p, f, min(toFloat(c.end_time)) AS cut, min(toFloat(next.start_time)) AS following
    WITH p, f, CASE WHEN following < cut THEN following ELSE coalesce(cut, following) END AS until
    RETURN p.id AS id, sum(coalesce(until - toFloat(f.start_time), 0.0)) AS seconds"""
_HEARD = """
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person)
    WITH DISTINCT p, s, toFloat(s.end_time - s.start_time) AS length ORDER BY length DESC, s.id
    RETURN p.id AS id, sum(length) AS seconds, head(collect(s.id)) AS voice"""
_BEST_FIRST = "ORDER BY r.box.height * r.confidence * coalesce(d.confidence, 1) DESC, r.id"
_FACES = f"""
    MATCH (r:Face)-[d:DEPICTS]->(p:Person) WITH p, r, d {_BEST_FIRST}
    RETURN p.id AS id, head(collect(r.id)) AS face"""
_PORTRAIT = f"""
    MATCH (f:Frame)<-[:PART_OF]-(r:Face)-[d:DEPICTS]->(:Person {{id: $id}})
    RETURN f.id AS frame, r.box AS box {_BEST_FIRST} LIMIT 1"""


@dataclass(frozen=True)
class Person:
    """Someone who is seen or heard."""

    id: str
    name: str
    is_named: bool
    """False while the name is one such as "Face3" or "Voice1"."""
    seconds_seen: float
    seconds_heard: float
    assets: tuple[str, ...]
    """The ids of the assets that the person is seen or heard in."""
    face_id: str | None
    """The clearest `Face`."""
    voice_id: str | None
    """The longest `AudioSegment`."""


def people(graph: GraphStore) -> list[Person]:
    """Those who are seen and heard for longest come first."""
    present, seen, heard, faces = (
        {row["id"]: row for row in graph.query(cypher).to_pylist()}
        for cypher in (_PRESENT, _SEEN, _HEARD, _FACES)
    )
    found = []
    for id_, row in present.items():
        shown, said = seen.get(id_, {}), heard.get(id_, {})
        found.append(
            Person(
                id=id_,
                name=row["name"],
                is_named=not UNNAMED_PERSON.fullmatch(row["name"]),
                seconds_seen=round(shown.get("seconds", 0.0), 3),
                seconds_heard=round(said.get("seconds", 0.0), 3),
                assets=tuple(sorted(row["assets"])),
                face_id=faces.get(id_, {}).get("face"),
                voice_id=said.get("voice"),
            )
        )
    return sorted(found, key=lambda p: (-p.seconds_seen - p.seconds_heard, -len(p.assets), p.name))


def portrait(graph: GraphStore, person_id: str) -> bytes:
    """A square JPEG of a person's clearest face."""
    with needs_extra("ingest"):
        from lance_mmkg.media.pictures import encode_jpeg, read_picture

    rows = graph.query(_PORTRAIT, {"id": person_id}).to_pylist()
    if not (rows and rows[0]["box"] and (payload := graph.payloads([rows[0]["frame"]])[0])):
        raise NotFoundError(f"no face is linked to {person_id!r}")
    picture, box = read_picture(payload), rows[0]["box"]
    width, height = picture.size
    side = max(box["width"] * width, box["height"] * height) * _PORTRAIT_MARGIN
    side = min(max(round(side), 1), width, height)
    left = min(max((box["x"] + box["width"] / 2) * width - side / 2, 0), width - side)
    top = min(max((box["y"] + box["height"] / 2) * height - side / 2, 0), height - side)
    square = left, top, left + side, top + side
    return encode_jpeg(picture.resize((_PORTRAIT_SIDE, _PORTRAIT_SIDE), box=square))
