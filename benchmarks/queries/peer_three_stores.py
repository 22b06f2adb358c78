"""The usual stack: a vector index, Ladybug for edges, and files or S3 for bytes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import chromadb
import ladybug
import numpy as np
import pyarrow as pa
from support.s3 import BUCKET, S3
from workload import PEOPLE, THRESHOLD, Workload

Found = dict[str, list[Any]]
Reader = Callable[[list[str]], Iterable[bytes]]


def _chroma(folder: Path) -> Any:
    settings = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.PersistentClient(str(folder / "chroma"), settings)
    return client.get_or_create_collection(
        "frames", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
    )


def _ladybug(folder: Path) -> ladybug.Connection:
    # One thread is its quickest setting for queries this small.
    return ladybug.Connection(ladybug.Database(folder / "graph", buffer_pool_size=1 << 30), 1)


def build(folder: Path, workload: Workload) -> Path:
    (folder / "blobs").mkdir(parents=True)
    collection, graph = _chroma(folder), _ladybug(folder)
    tables: dict[str, list[pa.Table]] = {"Frame": [], "NEXT_FRAME": [], "APPEARS_IN": []}
    for video in workload.videos:
        rows = workload.video(video)
        media = rows["media"]
        collection.add(media["id"], media["embedding"])
        for frame_id, payload in zip(media["id"], media["blob_data"], strict=True):
            (folder / "blobs" / frame_id).write_bytes(payload)
        tables["Frame"].append(pa.table({"id": media["id"]}))
        tables["NEXT_FRAME"].append(pa.table(rows["temporal_edges"]).drop_columns("type"))
        tables["APPEARS_IN"].append(pa.table(rows["semantic_edges"]).drop_columns("type"))
    people = pa.table({"name": [f"person-{number}" for number in range(PEOPLE)]})
    graph.execute("CREATE NODE TABLE Frame(id STRING PRIMARY KEY)")
    graph.execute("CREATE NODE TABLE Person(name STRING PRIMARY KEY)")
    graph.execute("CREATE REL TABLE NEXT_FRAME(FROM Frame TO Frame)")
    graph.execute("CREATE REL TABLE APPEARS_IN(FROM Frame TO Person)")
    for name, parts in {"Person": [people], **tables}.items():
        graph.execute(f"COPY {name} FROM $rows", {"rows": pa.concat_tables(parts)})
    graph.close()
    graph.database.close()
    return folder


def from_files(folder: Path) -> Reader:
    return lambda ids: [(folder / "blobs" / frame_id).read_bytes() for frame_id in ids]


def from_s3(folder: Path, server: S3, needed: Iterable[str]) -> Reader:
    """Uploads the payloads that will be asked for, and reads them five at a time."""
    # SeaweedFS fails some writes while it is still making its volumes.
    client, pool = server.client(retries=8), ThreadPoolExecutor(5)
    list(
        pool.map(
            lambda key: client.put_object(
                Bucket=BUCKET, Key=key, Body=(folder / "blobs" / key).read_bytes()
            ),
            needed,
        )
    )
    return lambda ids: pool.map(
        lambda key: client.get_object(Bucket=BUCKET, Key=key)["Body"].read(), ids
    )


class ThreeStores:
    def __init__(self, folder: Path) -> None:
        self.collection, self.graph = _chroma(folder), _ladybug(folder)
        self.read = from_files(folder)
        self._before = self.graph.prepare(
            "MATCH (:Frame {id: $id})<-[:NEXT_FRAME*1..5]-(m:Frame) RETURN m.id"
        )
        self._shown = self.graph.prepare(
            "MATCH (:Person {name: $name})<-[:APPEARS_IN]-(m:Frame) RETURN m.id"
        )

    def _ids(self, statement: Any, **parameters: str) -> list[str]:
        return [row[0] for row in self.graph.execute(statement, parameters).get_all()]

    def _with_bytes(self, ids: list[str]) -> Found:
        return {"id": ids, "blob_data": list(self.read(ids))}

    def flashback(self, vector: np.ndarray) -> Found:
        return self.five_before(self.top(vector, 1)["id"][0])

    def five_before(self, frame_id: str) -> Found:
        return self._with_bytes(self._ids(self._before, id=frame_id))

    def top(self, vector: np.ndarray, k: int) -> Found:
        return {"id": self.collection.query([vector], n_results=k, include=[])["ids"][0]}

    def person(self, name: str, vector: np.ndarray) -> Found:
        shown = self.collection.get(self._ids(self._shown, name=name), include=["embeddings"])
        return self._with_bytes(
            np.array(shown["ids"])[shown["embeddings"] @ vector > THRESHOLD].tolist()
        )


class InMemoryVectors(ThreeStores):
    """The same with no vector store: `search` gives the best rows of a matrix that is in memory."""

    def __init__(self, folder: Path, workload: Workload, search: Callable[..., np.ndarray]) -> None:
        super().__init__(folder)
        self._search = search
        self._frame_ids = np.array([workload.id(frame) for frame in range(workload.frames)])

    def top(self, vector: np.ndarray, k: int) -> Found:
        return {"id": self._frame_ids[self._search(vector, k)].tolist()}
