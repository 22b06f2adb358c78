"""Nearest neighbours: through Lance's vector index if there is one, and exactly by the engine."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
from lance import LanceDataset, LanceFragment

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.record import IndexTuning, SearchParameters

INDEX_NAME = "embedding_idx"
TUNED_K = 10

_COLUMNS = ["id", "type", "asset_id", "start_time", "end_time"]
_EXACT = f"""
    MATCH (n:Media) {{}} RETURN {", ".join(f"n.{name} AS {name}" for name in _COLUMNS)},
        vector.similarity(n.embedding, $vector) AS similarity ORDER BY similarity DESC LIMIT $k"""

Query = Callable[[str, dict[str, Any]], pa.Table]


def indexed_fragments(media: LanceDataset) -> set[int]:
    indexes = [index for index in media.describe_indices() if index.name == INDEX_NAME]
    return {id_ for index in indexes for part in index.segments for id_ in part.fragment_ids}


class VectorReader:
    """Searches one version of the media table. Rows that the index lacks are scanned."""

    def __init__(
        self, media: LanceDataset, tuning: IndexTuning | None, earlier: "VectorReader | None" = None
    ) -> None:
        self._media = media
        self._dim = media.schema.field("embedding").type.list_size
        self._schema = pa.schema([*map(media.schema.field, _COLUMNS), ("similarity", pa.float32())])
        present, indexed = set(media.fragment_ids()), indexed_fragments(media)
        self._all_indexed = present <= indexed
        self._levels = tuning.levels if tuning and present & indexed else ()
        # Reading the hits' columns from Lance would take nearly as long as finding the hits.
        known = earlier._fragments.copy() if earlier else {}
        self._fragments: dict[int, tuple[np.ndarray, pa.Table]] = {
            id_: known[id_] for id_ in present & known.keys()
        }

    def nearest(self, vector: Any, k: int, where: str | None, query: Query) -> pa.Table:
        if k < 1:
            raise InvalidInputError(f"k must be at least 1, not {k}")
        unit = self._unit(vector)
        # A filter changes which partitions hold the answer, so no tuning holds for it.
        if self._levels and where is None:
            rows, similarity = self._approximate(unit, k)
            if len(rows) >= k:
                described = pa.concat_tables(map(self._describe, rows["_rowid"][:k].to_pylist()))
                return described.combine_chunks().append_column("similarity", [similarity[:k]])
        return self._exact(unit, k, where, query)

    def search(
        self, unit: np.ndarray, k: int, level: SearchParameters, columns: list[str]
    ) -> tuple[pa.Table, np.ndarray]:
        """The nearest rows that the index finds, and their similarities."""
        request = {
            "column": "embedding",
            "q": unit,
            "k": k,
            "metric": "cosine",
            "nprobes": level.probes,
        }
        scale = 0.5  # The index alone gives the squared distance between unit vectors.
        if level.refine_factor or not self._all_indexed:
            request["refine_factor"], scale = level.refine_factor or 1, 1.0
        rows = self._media.to_table([*columns, "_distance"], nearest=request, with_row_id=True)
        similarity = 1 - scale * rows["_distance"].to_numpy()
        found = np.isfinite(similarity)  # A zero vector has no cosine.
        return (rows, similarity) if found.all() else (rows.filter(found), similarity[found])

    def _exact(self, unit: np.ndarray, k: int, where: str | None, query: Query) -> pa.Table:
        parameters: dict[str, Any] = {"vector": unit, "k": k}
        if where is not None:
            parameters["ids"] = self._media.to_table(["id"], filter=where)["id"]
        rows = query(_EXACT.format("" if where is None else "WHERE n.id IN $ids"), parameters)
        if rows["similarity"].null_count:
            rows = rows.filter(rows["similarity"].is_valid())
        return rows.cast(self._schema)

    def _approximate(self, unit: np.ndarray, k: int) -> tuple[pa.Table, np.ndarray]:
        """Search cheaply, then harder if the query is far from the data, as text is from pictures.

        The neighbours of such a query are spread over many partitions.
        """

        def search(level: SearchParameters) -> tuple[pa.Table, np.ndarray]:
            wider = level._replace(probes=level.probes * ceil(k / TUNED_K))
            return self.search(unit, max(k, TUNED_K), wider, [])

        cheapest = self._levels[0]
        rows, similarity = search(cheapest)
        reached = similarity[TUNED_K - 1] if len(rows) >= TUNED_K else -1
        level = next((it for it in self._levels if reached >= it.similarity), self._levels[-1])
        if (level.probes, level.refine_factor) == (cheapest.probes, cheapest.refine_factor):
            return rows, similarity
        return search(level)

    def _describe(self, address: int) -> pa.Table:
        fragment = address >> 32
        if fragment not in self._fragments:
            rows = LanceFragment(self._media, fragment).to_table(_COLUMNS, with_row_address=True)
            self._fragments[fragment] = rows[ADDRESS].to_numpy(), rows.select(_COLUMNS)
        addresses, rows = self._fragments[fragment]
        return rows.slice(addresses.searchsorted(np.uint64(address)), 1)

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
