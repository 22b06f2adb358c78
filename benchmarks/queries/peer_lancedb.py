"""LanceDB: one table, with a vector index and scalar indexes, and the graph flattened into it."""

from collections.abc import Iterator
from pathlib import Path

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import Bitmap, BTree, IvfSq
from made_up_library import DIM, FRAMES
from workload import THRESHOLD, Workload


def build(folder: Path, workload: Workload) -> Path:
    def batches() -> Iterator[pa.RecordBatch]:
        for video in workload.videos:
            rows = workload.video(video)
            yield pa.record_batch(
                {
                    "id": rows["media"]["id"],
                    "offset": np.arange(video * FRAMES, (video + 1) * FRAMES),
                    "person": rows["semantic_edges"]["target_id"],
                    "vector": pa.FixedSizeListArray.from_arrays(
                        rows["media"]["embedding"].ravel(), DIM
                    ),
                    "blob_data": pa.array(rows["media"]["blob_data"], pa.large_binary()),
                }
            )

    table = lancedb.connect(folder).create_table("frames", batches(), schema=next(batches()).schema)
    table.create_index("vector", config=IvfSq("cosine", num_partitions=workload.frames // 1024))
    table.create_index("id", config=BTree())
    table.create_index("person", config=Bitmap())
    return folder


class LanceDb:
    """Frames are stored in time order, so the five before are read by offset, with no filter."""

    def __init__(self, folder: Path) -> None:
        self.table = lancedb.connect(folder).open_table("frames")
        self.dataset = self.table.to_lance()

    def _before(self, found: pa.Table) -> pa.Table:
        offset = found["offset"][0].as_py()
        return self.dataset.take(list(range(max(offset - 5, 0), offset)), ["id", "blob_data"])

    def _nearest(self, vector: np.ndarray, k: int, column: str) -> pa.Table:
        search = self.table.search(vector).distance_type("cosine").nprobes(3)
        return search.select([column, "_distance"]).limit(k).to_arrow()

    def flashback(self, vector: np.ndarray) -> pa.Table:
        return self._before(self._nearest(vector, 1, "offset"))

    def five_before(self, frame_id: str) -> pa.Table:
        return self._before(self.dataset.to_table(["offset"], filter=f"id = '{frame_id}'"))

    def top(self, vector: np.ndarray, k: int) -> pa.Table:
        return self._nearest(vector, k, "id")

    def person(self, name: str, vector: np.ndarray) -> pa.Table:
        shown = self.dataset.to_table(["offset", "vector"], filter=f"person = '{name}'")
        scores = shown["vector"].combine_chunks().values.to_numpy().reshape(-1, DIM) @ vector
        offsets = shown["offset"].to_numpy()[scores > THRESHOLD]
        return self.dataset.take(offsets.tolist(), ["id", "blob_data"])
