"""The record that makes a graph version: it pins one version of each table."""

import json
import zlib
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import NamedTuple

import lance
import pyarrow as pa

from lance_mmkg.errors import StoreError
from lance_mmkg.query.media_types import MediaTypes

FORMAT_VERSION = 2

RECORDS = "_graph"
"""The dataset whose versions are the graph's. It has no rows: a record is schema metadata."""

_KEY = b"lance_mmkg"
_CHECKSUM_KEY = b"lance_mmkg_crc32"
_LEVELS_KEY = "efforts"
"""What the stored formats call `IndexTuning.levels`."""


class LaterFormatError(StoreError):
    """The graph was written by a later release."""


class SearchParameters(NamedTuple):
    """How much of a vector index to read for one kind of query."""

    similarity: float
    """How similar such a query's last neighbour is, at the least."""
    probes: int
    refine_factor: int
    """How many times k rows are ranked again by their stored vectors. 0 trusts the index."""


@dataclass(frozen=True)
class IndexTuning:
    """How many vectors the index was trained and tuned on, and how to search it."""

    trained_rows: int
    tuned_rows: int = 0
    levels: tuple[SearchParameters, ...] = ()
    """From queries near the data to those far from it. With none, searches are exact."""


@dataclass(frozen=True)
class Record:
    """Every commit writes a whole record, so nothing in it may grow with the commits.

    A field that format 1 lacks has a default, which is what a format-1 record means.
    """

    graph_id: str
    commit_id: str
    pins: dict[str, int]
    embedding_dim: int
    embedding_model: str | None = None
    text_model: str | None = None
    index: IndexTuning | None = None
    format_version: int = FORMAT_VERSION
    manifests: dict[str, int] = field(default_factory=dict)
    """The CRC-32 of each table's pinned manifest."""
    side_files: dict[str, dict[str, int]] = field(default_factory=dict)
    """By table and path, the CRC-32 of each pinned file that is derived from the rows."""
    row_counts: dict[str, int] = field(default_factory=dict)
    """The rows of each table that has only the standard columns, which need not be opened."""
    edited_at: dict[str, dict[str, int]] = field(default_factory=dict)
    """By table and column, the last version that gave stored rows other values."""
    generation: int = 0
    """Rises when an address or a number comes to mean another row, voiding what is kept by it."""
    entity_types: tuple[str, ...] = ()
    edge_types: tuple[tuple[str, str, str], ...] = ()
    """The declared types. Each of an edge comes with the labels of its source and its target."""

    @property
    def types(self) -> MediaTypes:
        """The built-in and the declared types. Versions that agree share one object."""
        return _types(self.entity_types, self.edge_types)

    def as_schema(self) -> pa.Schema:
        text = json.dumps(self, default=_stored_fields, separators=(",", ":")).encode()
        return pa.schema([("unused", pa.bool_())], {_KEY: text, _CHECKSUM_KEY: _checksum(text)})

    @classmethod
    def read(cls, dataset: lance.LanceDataset) -> "Record":
        try:
            metadata = dataset.schema.metadata or {}
            stored = json.loads(metadata[_KEY])
            if stored["format_version"] > FORMAT_VERSION:
                raise LaterFormatError(
                    f"{dataset.uri} has format {stored['format_version']}, and this release reads "
                    f"up to format {FORMAT_VERSION}; upgrade lance-mmkg"
                )
            has_checksum = stored["format_version"] > 1 or _CHECKSUM_KEY in metadata
            if has_checksum and metadata[_CHECKSUM_KEY] != _checksum(metadata[_KEY]):
                raise ValueError("it has changed since it was written")
            if index := stored["index"]:
                levels = tuple(SearchParameters(*level) for level in index[_LEVELS_KEY])
                stored["index"] = IndexTuning(index["trained_rows"], index["tuned_rows"], levels)
            stored["entity_types"] = tuple(stored.get("entity_types", ()))
            stored["edge_types"] = tuple(map(tuple, stored.get("edge_types", ())))
            return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"the record in {dataset.uri} is damaged: {error!r}") from error


@lru_cache(64)
def _types(entities: tuple[str, ...], edges: tuple[tuple[str, str, str], ...]) -> MediaTypes:
    return MediaTypes(entities, {name: (source, target) for name, source, target in edges})


def _stored_fields(value: Record | IndexTuning) -> dict[str, object]:
    return {_LEVELS_KEY if name == "levels" else name: it for name, it in vars(value).items()}


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)
