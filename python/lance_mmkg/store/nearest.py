"""Nearest neighbours through Lance's vector index."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance import LanceDataset

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.record import IndexTuning

INDEX_NAME = "embedding_idx"

_COLUMNS = ["id", "type", "asset_id", "start_time", "end_time"]


class VectorReader:
    """Searches one version of the media table. Rows that the index lacks are scanned."""

    def __init__(self, media: LanceDataset) -> None:
        self._media = media
        self._dim = media.schema.field("embedding").type.list_size
        self.centroids = np.empty((0, self._dim), np.float32)
        if any(index.name == INDEX_NAME for index in media.describe_indices()):
            flat = media.centroids(index_name=INDEX_NAME).flatten()
            self.centroids = flat.to_numpy().reshape(-1, self._dim)
        self._half_norms = (self.centroids**2).sum(axis=1) / 2

    def nearest(
        self, vector: Any, k: int, tuning: IndexTuning | None, where: str | None = None
    ) -> pa.Table:
        if k < 1:
            raise InvalidInputError(f"k must be at least 1, not {k}")
        rows = self.search(self._unit(vector), k, tuning, _COLUMNS, where)
        similarity = pc.subtract(pa.scalar(1, pa.float32()), rows["_distance"])
        rows = rows.select(_COLUMNS).append_column("similarity", similarity)
        return rows.filter(pc.is_finite(similarity))

    def search(
        self,
        unit: np.ndarray,
        k: int,
        tuning: IndexTuning | None,
        columns: list[str],
        where: str | None = None,
    ) -> pa.Table:
        request = {"column": "embedding", "q": unit, "k": k, "metric": "cosine"}
        # A filter changes which partitions hold the answer, so no tuning holds for it.
        if tuning is None or where is not None or not len(self.centroids):
            request["use_index"] = False
        else:
            # A query far from the data, as text is from pictures, is about as near to many
            # partitions, and its neighbours are spread over them.
            scores = self.centroids @ unit - self._half_norms
            contenders = int((scores >= scores.max() - tuning.margin).sum())
            request["minimum_nprobes"] = max(tuning.min_probes, contenders)
            request["refine_factor"] = tuning.refine_factor
        return self._media.to_table(
            [*columns, "_distance"], nearest=request, filter=where, prefilter=True
        )

    def _unit(self, vector: Any) -> np.ndarray:
        try:
            values = np.asarray(vector, np.float32)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(
                f"the query is not a vector, text or picture: {error}"
            ) from error
        if values.shape != (self._dim,):
            raise InvalidInputError(
                f"the query has shape {values.shape}, and this graph's vectors have {self._dim} "
                "dimensions"
            )
        norm = np.linalg.norm(values)
        if not 0 < norm < np.inf:
            raise InvalidInputError(
                "the query vector is zero or not finite, so it has no direction"
            )
        return values / norm
