"""The frames that show the face in a picture."""

from typing import Any, NamedTuple

import numpy as np

from lance_mmkg.errors import InvalidInputError, MediaError
from lance_mmkg.models.faces import find_faces
from lance_mmkg.people.gallery import VECTOR, Gallery
from lance_mmkg.people.traits import FACE
from lance_mmkg.store import SEMANTIC_EDGES, GraphStore

# Another face that is this share of the largest one's width is not just in the background.
_RIVAL_WIDTH = 0.6


class Sighting(NamedTuple):
    frame_id: str
    similarity: float
    person_id: str | None
    """Whom the graph has there, if people were looked for."""


def sightings(
    graph: GraphStore, example: bytes, least: float | None, where: str, parameters: dict[str, Any]
) -> list[Sighting]:
    """Among the frames `n` that meet a Cypher condition, the most alike first.

    The frames of assets that people were not looked for in are searched now, and nothing is kept.
    """
    vector, least = _face_in(example), FACE.match_cosine if least is None else least
    edges = graph.table(SEMANTIC_EDGES)
    known = Gallery(edges, FACE).matches(vector, least)
    shown = f"""
        MATCH (n:Frame)<-[:PART_OF]-(:Face)-[:DEPICTS]->(p:Person)
        WHERE p.id IN $people AND {where} RETURN n.id, p.id ORDER BY n.asset_id, n.start_time"""
    rows = graph.query(shown, parameters | {"people": list(known)}).to_pylist() if known else []
    found = [Sighting(row["n.id"], known[row["p.id"]], row["p.id"]) for row in rows]

    searched = _searched_assets(graph) if VECTOR.name in edges.schema.names else set()
    frames = f"MATCH (n:Frame) WHERE {where} RETURN n.id, n.asset_id ORDER BY n.start_time"
    for row in graph.query(frames, parameters).to_pylist():
        if row["n.asset_id"] not in searched:
            others = _vectors(graph.payloads([row["n.id"]])[0])
            if (best := max((float(each @ vector) for each in others), default=-2)) >= least:
                found.append(Sighting(row["n.id"], best, None))
    return sorted(found, key=lambda each: -each.similarity)


def _vectors(payload: bytes | None) -> list[np.ndarray]:
    """An appended frame may hold no picture, and then it shows nobody."""
    try:
        return [face.vector for face in find_faces(payload or b"") if face.vector is not None]
    except MediaError:
        return []


def _face_in(example: bytes) -> np.ndarray:
    if not (faces := find_faces(example)):
        raise InvalidInputError(
            "the example picture shows no face, and a person is matched by face; "
            "to match whole pictures, give another type, such as OBJECT"
        )
    rivals = sum(face.box[2] >= _RIVAL_WIDTH * faces[0].box[2] for face in faces)
    if rivals > 1:
        raise InvalidInputError(f"the example picture shows {rivals} faces; crop it to one")
    if faces[0].vector is None:
        raise InvalidInputError("the face in the example picture is too small to tell whose it is")
    return faces[0].vector


def _searched_assets(graph: GraphStore) -> set[str]:
    def has_run(runs: object) -> bool:
        return isinstance(runs, list) and any(run["name"] == "faces" for run in runs)

    return {row["id"] for row in graph.assets().to_pylist() if has_run(row.get("enrichers"))}
