"""lance-mmkg: each job is one query."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance_mmkg import MediaGraph
from made_up_library import DIM
from workload import PEOPLE, THRESHOLD, Workload

FLASHBACK = """
    MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $q) DESC LIMIT 1
    UNWIND temporal_window(n, before=5) AS m WITH m WHERE m:Frame
    RETURN m.id, m.blob_data"""
BY_EDGES = "MATCH (:Frame {id: $id})<-[:NEXT_FRAME*1..5]-(m:Frame) RETURN m.id, m.blob_data"
BY_WINDOW = """
    MATCH (n:Frame {id: $id}) UNWIND temporal_window(n, before=5) AS m RETURN m.id, m.blob_data"""
TOP = "MATCH (n:Frame) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT $k"
PERSON = """
    MATCH (:Person {name: $name})<--(m:Frame) WHERE vector.similarity(m.embedding, $q) > $least
    RETURN m.id, m.blob_data"""


def build(folder: Path, workload: Workload, commit_each: bool = False) -> MediaGraph:
    graph = MediaGraph.create(folder, DIM)
    names = [f"person-{number}" for number in range(PEOPLE)]
    graph.append(entities={"id": names, "type": ["PERSON"] * PEOPLE, "name": names})
    for videos in [[video] for video in workload.videos] if commit_each else [workload.videos]:
        with graph.transaction() as writes:
            for video in videos:
                writes.append(**workload.video(video))
    return graph


class Ours:
    def __init__(self, uri: str) -> None:
        self.graph = MediaGraph.open(uri)

    def flashback(self, vector: np.ndarray) -> pa.Table:
        return self.graph.query(FLASHBACK, {"q": vector})

    def five_before(self, frame_id: str) -> pa.Table:
        return self.graph.query(BY_EDGES, {"id": frame_id})

    def five_before_by_window(self, frame_id: str) -> pa.Table:
        return self.graph.query(BY_WINDOW, {"id": frame_id})

    def top(self, vector: np.ndarray, k: int) -> pa.Table:
        return self.graph.query(TOP, {"q": vector, "k": k})

    def person(self, name: str, vector: np.ndarray) -> pa.Table:
        return self.graph.query(PERSON, {"name": name, "q": vector, "least": THRESHOLD})


_opened = cache(Ours)


def count_rows(uri: str, cypher: str, ids: list[str]) -> int:
    """The work of one thread or process, which opens the graph once."""
    graph = _opened(uri).graph
    return sum(graph.query(cypher, {"id": frame_id}).num_rows for frame_id in ids)
