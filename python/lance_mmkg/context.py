"""An agent's memory in lance-context: its records as nodes, and chat turns saved to it.

Everything goes through lance-context's own API, since its newest rows are not in its dataset.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lance_mmkg.errors import StoreError, needs_extra
from lance_mmkg.query import CypherEngine, GraphConfig
from lance_mmkg.query.config import NodeMapping, RelationshipMapping
from lance_mmkg.store import GraphStore

if TYPE_CHECKING:
    from lance_context import Context

    from lance_mmkg.agent import Answer

_DAMAGING_RELEASE = "0.6.7"
_CONFIG = GraphConfig(
    nodes=(NodeMapping("Record", "Records", "id"),),
    relationships=(
        RelationshipMapping("REFERS_TO", "References", "source_id", "target_id", "Record"),
    ),
)
_TEXT_FIELDS = (
    "id", "external_id", "run_id", "bot_id", "session_id", "tenant", "source", "role",
    "content_type", "text", "payload_uri",
)  # fmt: skip
_RECORDS = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT_FIELDS),
        ("metadata", pa.string()),
        ("created_at", pa.timestamp("us", "UTC")),
    ]
)
_REFERENCES = pa.schema(
    [
        ("source_id", pa.string()),
        ("target_id", pa.string()),
        ("relation", pa.string()),
        ("weight", pa.float64()),
    ]
)
_PAYLOAD = pa.field("blob_data", pa.large_binary())


def open_context(uri: str, storage_options: Mapping[str, str] | None = None) -> "Context":
    """Open the lance-context store at `uri`, creating it if need be."""
    with needs_extra("context"):
        from lance_context import Context
    if version("lance-context") == _DAMAGING_RELEASE:
        raise StoreError(
            f"lance-context {_DAMAGING_RELEASE} can leave a store unreadable once a second process "
            f"has written to it; install 'lance-context<{_DAMAGING_RELEASE}'"
        )
    with _errors("open", uri):
        return Context.create(uri, storage_options=dict(storage_options or {}))


def with_context(graph: GraphStore, context: "Context") -> CypherEngine:
    """The graph together with the context's present records, for Cypher.

    Each record is a `Record` node. Each of its relationships is a `REFERS_TO` edge, with
    `relation` and `weight`, to the media node, entity, asset or record that has the target's id.
    `blob_data` is fetched from the context only for the rows that a query returns.
    """
    with _errors("read", context.uri()):
        records = context.list(include_binary=False, include_embedding=False)
    references = [
        {**edge, "source_id": record["id"]}
        for record in records
        for edge in record["relationships"]
    ]
    tables = {
        "Records": _Records(context, records),
        "References": pa.Table.from_pylist(references, _REFERENCES),
    }
    return graph.engine.extended(_CONFIG, tables)


def save_turn(context: "Context", question: str, answer: "Answer") -> None:
    """Add a question and its answer. The answer's record `cites` the best node of each source."""
    citations = [
        {"target_id": source.chunk_id, "relation": "cites", "weight": source.score}
        for source in answer.sources
    ]
    turn = {"session_id": answer.session_id, "source": "lance-mmkg"}
    records = [
        {**turn, "role": "user", "content": question},
        {**turn, "role": "assistant", "content": answer.answer, "relationships": citations},
    ]
    with _errors("write to", context.uri()):
        context.add_many(records)


@contextmanager
def _errors(action: str, uri: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise StoreError(f"cannot {action} the context at {uri}: {error}") from error


class _Records:
    """The records as a table of the engine's, whose payloads stay in the context until taken."""

    def __init__(self, context: "Context", records: Sequence[dict[str, Any]]) -> None:
        self._context = context
        rows = [
            {**record, "metadata": json.dumps(record["metadata"]) if record["metadata"] else None}
            for record in records
        ]
        self._rows = pa.Table.from_pylist(rows, _RECORDS)
        self.schema = _RECORDS.append(_PAYLOAD)
        self.num_rows = len(records)

    def scan(self, column: str, start: int, length: int) -> pa.Table:
        return self.take(column, pa.array(range(start, start + length), pa.uint64()))

    def take(self, column: str, rows: pa.UInt64Array) -> pa.Table:
        if column != _PAYLOAD.name:
            return self._rows.select([column]).take(rows)
        payloads = [self._context.get_blob(id_) for id_ in self._rows["id"].take(rows).to_pylist()]
        return pa.table([payloads], pa.schema([_PAYLOAD]))

    def locate(self, column: str, start: int, length: int) -> None:
        return None
