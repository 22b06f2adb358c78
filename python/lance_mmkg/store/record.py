"""The record that makes a graph version: it pins one version of each table."""

import json
from dataclasses import asdict, dataclass, fields
from typing import NamedTuple

import lance
import pyarrow as pa

from lance_mmkg.errors import StoreError

FORMAT_VERSION = 1

RECORDS = "_graph"
"""The dataset whose versions are the graph's. It has no rows: a record is schema metadata."""

_KEY = b"lance_mmkg"


class Effort(NamedTuple):
    """How much of a vector index to read for one kind of query."""

    similarity: float
    """How similar such a query's last neighbour is, at the least."""
    probes: int
    refine_factor: int
    """How many times k rows are ranked again by their stored vectors. 0 trusts the index."""


@dataclass(frozen=True)
class IndexTuning:
    trained_rows: int
    tuned_rows: int = 0
    efforts: tuple[Effort, ...] = ()
    """From queries near the data to those far from it. With none, searches are exact."""


@dataclass(frozen=True)
class Record:
    graph_id: str
    commit_id: str
    pins: dict[str, int]
    embedding_dim: int
    embedding_model: str | None = None
    text_model: str | None = None
    index: IndexTuning | None = None
    format_version: int = FORMAT_VERSION

    def as_schema(self) -> pa.Schema:
        return pa.schema([("unused", pa.bool_())], {_KEY: json.dumps(asdict(self))})

    @classmethod
    def read(cls, dataset: lance.LanceDataset) -> "Record":
        try:
            stored = json.loads((dataset.schema.metadata or {})[_KEY])
            if stored["format_version"] > FORMAT_VERSION:
                raise StoreError(
                    f"{dataset.uri} has format {stored['format_version']}, and this release reads "
                    f"up to format {FORMAT_VERSION}; upgrade lance-mmkg"
                )
            if index := stored["index"]:
                efforts = tuple(Effort(*effort) for effort in index["efforts"])
                stored["index"] = IndexTuning(index["trained_rows"], index["tuned_rows"], efforts)
            return cls(**{field.name: stored[field.name] for field in fields(cls)})
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"the record in {dataset.uri} is damaged: {error!r}") from error
