"""The Rust core. It is private to the package."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from lance_mmkg.query.config import RelationshipMapping

RULES: list[str]
"""The optimizer rules that `disabled_rules` can name."""

class Source(Protocol):
    """One unchanging version of a table. Rows are numbered from 0, skipping deleted ones."""

    @property
    def schema(self) -> pa.Schema:
        """Columns as `scan` and `take` return them. Binary ones are payloads."""
    @property
    def num_rows(self) -> int: ...
    def scan(self, column: str, start: int, length: int) -> pa.Table:
        """One column of a range of rows."""
    def take(self, column: str, rows: pa.UInt64Array) -> pa.Table:
        """One column of the given rows, which ascend and do not repeat."""
    def locate(self, column: str, start: int, length: int) -> tuple[list[str], pa.Table] | None:
        """Where a range of payloads or vectors lie, or None if they cannot be mapped.

        Gives local paths, and for each row `file` (uint32, an index into the paths), `position`
        and `size` (uint64). A null `file` sends that row to `take`.
        """

class StoredFile(Protocol):
    """An index file, for the rows whose numbers lie from `start` to `end`."""

    @property
    def kind(self) -> str:
        """`tier`, `codes`, `payloads` or `words`."""
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def path(self) -> str:
        """Its path in the table's folder."""

class Stored(Protocol):
    """What a store says of one version of a table.

    A row's number is its place among all the rows that were ever added. The store sees to it that
    no two rows have one `id`, that no edge outlives a node, and that each file is true of this
    version but for the rows deleted since it was written.
    """

    @property
    def name(self) -> str: ...
    @property
    def folder(self) -> str: ...
    @property
    def deleted(self) -> Sequence[Sequence[int]]:
        """The start and the end of each run of deleted rows, ascending."""
    @property
    def files(self) -> Sequence[StoredFile]: ...
    @property
    def fetch(self) -> Callable[[str], Path | None] | None:
        """For an object store, gives a local copy of the file at a path, if one can be had."""

class Table:
    """A table with its lazily loaded resident columns and indexes."""

    def __init__(
        self,
        source: Source,
        previous: Table | None = None,
        stored: Stored | None = None,
        edited: Sequence[str] = (),
    ) -> None:
        """What `previous` loaded is reused.

        It is a version whose rows are a prefix of these, but for the deleted ones and the `edited`
        columns.
        """
    def write_tier(
        self,
        path: Path,
        rows: tuple[int, int],
        keys: Sequence[str],
        type_column: str | None,
        hops: Sequence[tuple[Sequence[str], Sequence[tuple[str, Table, str]]]],
        owner: tuple[str, Table, str] | None = None,
    ) -> None:
        """Write the indexes of some rows: by each of `keys`, by type, by time and by their ends.

        A hop is some types and their two ends, and an end is (column, nodes, their id column).
        Adjacency is written for each of the types alone and for all, or with none, for every row.
        `owner` is an end too, and names the node that each row belongs to.
        """
    def find(self, column: str, keys: pa.Array, nodes: Sequence[Table]) -> list[int]:
        """The source's offsets of the rows whose `column` holds one of `keys`, ascending.

        For an end of edges, `nodes` are all the tables whose ids it may hold.
        """
    def write_codes(self, path: Path, rows: tuple[int, int], column: str) -> None:
        """Write the quantised vectors of some rows."""
    def write_payloads(self, path: Path, rows: tuple[int, int], columns: Sequence[str]) -> None:
        """Write where the payloads or vectors of some rows lie."""
    def write_words(self, path: Path, rows: tuple[int, int], column: str) -> None:
        """Write the full-text index of some rows."""
    @staticmethod
    def from_arrow(stream: Any) -> Table:
        """Wrap anything that has `__arrow_c_stream__`, without copying."""

_Only = tuple[str, list[str]] | None

class Batches(Iterator[pa.RecordBatch]):
    @property
    def schema(self) -> pa.Schema: ...
    def __next__(self) -> pa.RecordBatch: ...

class Graph:
    """Tables seen as a graph, with a plan cache. Safe to share between threads."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        labels: Sequence[tuple[str, str, str, _Only]],
        relationships: Sequence[RelationshipMapping],
        embed: Callable[[list[str] | list[bytes]], pa.FixedSizeListArray] | None = None,
        absent: Sequence[str] = (),
        is_media: bool = False,
    ) -> None:
        """Describe the graph.

        A label is (label, table, id column, only). `only` is (column, values) and keeps the
        rows whose column has one of the values; `type(r)` is the first type that keeps the row.
        `embed` gives one float32 vector for each text or image. `absent` names labels and types
        that are configured but have no table, for a better message.
        """
    def with_search(self, search: Any) -> Graph:
        """The same graph, with models for `text_similarity` and `relevance`.

        `search` has the members of `SearchModels`, but `stored` holds a `Table`, vectors are Arrow
        arrays, and `criteria` is not given `run`.
        """
    def execute(
        self,
        text: str,
        parameters: Mapping[str, Any],
        timeout: float | None = None,
        memory_limit: int | None = None,
        disabled_rules: Sequence[str] = (),
        cancel: Event | None = None,
    ) -> pa.Table: ...
    def stream(
        self,
        text: str,
        parameters: Mapping[str, Any],
        timeout: float | None = None,
        memory_limit: int | None = None,
        disabled_rules: Sequence[str] = (),
        cancel: Event | None = None,
    ) -> Batches: ...
    def explain(
        self, text: str, parameters: Mapping[str, Any], disabled_rules: Sequence[str] = ()
    ) -> str: ...
    def profile(
        self,
        text: str,
        parameters: Mapping[str, Any],
        timeout: float | None = None,
        memory_limit: int | None = None,
        disabled_rules: Sequence[str] = (),
        cancel: Event | None = None,
    ) -> str: ...
    def to_sql(self, text: str, parameters: Mapping[str, Any]) -> str: ...

class Parsed:
    """A query that has passed the parser, and the names that it uses."""

    def __init__(self, text: str) -> None: ...
    labels: list[str]
    relationship_types: list[str]
    variables: list[str]
    parameters: list[str]
    ast: str
    return_start: int | None
    returns_each_row: bool

def call_function(name: str, arguments: Sequence[pa.Array]) -> pa.Array:
    """Run a similarity function. Arguments of one row are repeated to the longest's length."""

def tokenize(text: str, *, stem: bool, keep_stop_words: bool) -> list[str]:
    """A text's words in lower case. With `stem`, they lose their accents and endings too."""

def set_resident_budget(size: int) -> int:
    """Cap the bytes of columns and indexes that the process keeps; gives the cap before."""

def resident_budget() -> int: ...
def resident_bytes() -> int: ...

class SqlSession:
    """A DataFusion session with the plugin and some tables, whose SQL lance-graph runs."""

    def __init__(self, tables: list[tuple[str, pa.Table]]) -> None: ...
    def execute(self, sql: str) -> pa.RecordBatch: ...

class Encoder:
    """A transformer's layers in int8, mapped from a file that `write_encoder` wrote."""

    def __init__(self, path: Path) -> None: ...
    def encode(self, texts: Sequence[np.ndarray], threads: int) -> bytes:
        """A float32 vector for each text, which is a float32 row for each embedded token."""

def write_encoder(
    path: Path,
    layers: Iterable[Sequence[tuple[np.ndarray, np.ndarray]]],
    last_norm: tuple[np.ndarray, np.ndarray],
    *,
    heads: int,
    norm_epsilon: float,
    keeps_norms: bool,
    takes_last_token: bool,
) -> None:
    """Round a transformer's layers to int8, and write them.

    A layer is eight pairs of weight and bias: the norms before its attention and its feed-forward
    network, the attention's query, key, value and output, and the network's two layers. With
    `keeps_norms`, each half adds to its normalised input, as in BERT. Without `takes_last_token`,
    a text's vector is the sum of its tokens'.
    """

class Unigram:
    """The pieces of a SentencePiece unigram model, mapped from a file that `write` wrote."""

    def __init__(self, path: Path) -> None: ...
    @staticmethod
    def write(path: Path, pieces: Sequence[tuple[str, int, float]]) -> None:
        """Write each piece with its id and score."""
    def split(self, text: str, most: int) -> list[int]:
        """The ids of a normalised text's first pieces. A run of unknown characters is one 0."""
