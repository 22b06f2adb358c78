"""The record that makes a graph version: it pins one version of each table."""

import json
from dataclasses import asdict, dataclass, fields

import lance
import pyarrow as pa

from lance_mmkg.errors import StoreError

FORMAT_VERSION = 1

RECORDS = "_graph"
"""The dataset whose versions are the graph's. It has no rows: a record is schema metadata."""

_KEY = b"lance_mmkg"


@dataclass(frozen=True)
class IndexTuning:
    """What a vector index was trained on, and how much of it a search must read."""

    trained_rows: int
    min_probes: int
    margin: float
    """A partition is also read if its centroid scores within this of the nearest one's."""
    refine_factor: int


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
            stored["index"] = stored["index"] and IndexTuning(**stored["index"])
            return cls(**{field.name: stored[field.name] for field in fields(cls)})
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"the record in {dataset.uri} is damaged: {error!r}") from error
