"""Nearest neighbours through Lance's vector index."""

from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
from lance import LanceDataset

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.record import Effort, IndexTuning

INDEX_NAME = "embedding_idx"
TUNED_K = 10

_COLUMNS = ["id", "type", "asset_id", "start_time", "end_time"]


def indexed_fragments(media: LanceDataset) -> set[int]:
    indexes = [index for index in media.describe_indices() if index.name == INDEX_NAME]
    return {id_ for index in indexes for part in index.segments for id_ in part.fragment_ids}


class VectorReader:
    """Searches one version of the media table. Rows that the index lacks are scanned."""

    def __init__(self, media: LanceDataset, tuning: IndexTuning | None) -> None:
        self._media = media
        self._dim = media.schema.field("embedding").type.list_size
        present, indexed = set(media.fragment_ids()), indexed_fragments(media)
        self._all_indexed = present <= indexed
        self._efforts = tuning.efforts if tuning and present & indexed else ()

    def nearest(self, vector: Any, k: int, where: str | None) -> pa.Table:
        if k < 1:
            raise InvalidInputError(f"k must be at least 1, not {k}")
        unit = self._unit(vector)
        # A filter changes which partitions hold the answer, so no tuning holds for it.
        if self._efforts and where is None and (rows := self._approximate(unit, k)) is not None:
            return rows
        return self.search(unit, k, None, _COLUMNS, where)

    def _approximate(self, unit: np.ndarray, k: int) -> pa.Table | None:
        """Search cheaply, then harder if the query is far from the data, as text is from pictures.

        The neighbours of such a query are spread over many partitions.
        """

        def search(effort: Effort) -> pa.Table:
            wider = effort._replace(probes=effort.probes * ceil(k / TUNED_K))
            return self.search(unit, max(k, TUNED_K), wider, _COLUMNS)

        cheapest = self._efforts[0]
        rows = search(cheapest)
        reached = rows["similarity"][TUNED_K - 1].as_py() if rows.num_rows >= TUNED_K else -1
        effort = next((e for e in self._efforts if reached >= e.similarity), self._efforts[-1])
        if (effort.probes, effort.refine_factor) != (cheapest.probes, cheapest.refine_factor):
            rows = search(effort)
        return rows.slice(0, k) if rows.num_rows >= k else None

    def search(
        self,
        unit: np.ndarray,
        k: int,
        effort: Effort | None,
        columns: list[str],
        where: str | None = None,
    ) -> pa.Table:
        """`columns` and the similarity of the nearest rows. With no `effort`, exactly."""
        request = {"column": "embedding", "q": unit, "k": k, "metric": "cosine"}
        scale = 1.0
        if effort is None:
            request["use_index"] = False
        elif effort.refine_factor or not self._all_indexed:
            request |= {"nprobes": effort.probes, "refine_factor": effort.refine_factor or 1}
        else:
            request["nprobes"] = effort.probes
            scale = 0.5  # The index alone gives the squared distance between unit vectors.
        rows = self._media.to_table(
            [*columns, "_distance"], nearest=request, filter=where, prefilter=True
        )
        similarity = 1 - scale * rows["_distance"].to_numpy()
        rows = rows.select(columns).append_column("similarity", pa.array(similarity))
        has_direction = np.isfinite(similarity)
        return rows if has_direction.all() else rows.filter(has_direction)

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
