"""A set of questions over one graph, and the stacks that answer them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ladybug
import pyarrow as pa
import pyarrow.parquet as pq
from lance_mmkg import CypherEngine, GraphConfig

Answer = Callable[["Question"], pa.Table]


@dataclass(frozen=True)
class Question:
    name: str
    cypher: str
    peer: str | None = None
    """The peer's own wording, where it differs."""
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    questions: Iterable[Question]
    ours: Answer
    peer_name: str
    peer: Answer


@dataclass(frozen=True)
class TableGraph:
    """Node tables with an `id`, and edge tables with a `src` and a `dst`."""

    nodes: dict[str, pa.Table]
    edges: dict[tuple[str, str, str], pa.Table]
    """By source label, type and target label."""

    def against_ladybug(self, questions: Iterable[Question], folder: Path) -> Suite:
        engine, connection = self._engine(), self._ladybug(folder)
        return Suite(
            questions,
            lambda question: engine.execute(question.cypher, question.parameters),
            "Ladybug",
            lambda question: connection.execute(
                question.peer or question.cypher, dict(question.parameters)
            ).get_as_arrow(),
        )

    def _engine(self) -> CypherEngine:
        config = GraphConfig.builder()
        for label in self.nodes:
            config = config.with_node_label(label, "id")
        for source, kind, target in self.edges:
            config = config.with_relationship(
                kind, "src", "dst", source_label=source, target_label=target
            )
        edges = {kind: table for (_, kind, _), table in self.edges.items()}
        return CypherEngine(config.build(), self.nodes | edges)

    def _ladybug(self, folder: Path) -> ladybug.Connection:
        database = ladybug.Database(folder / "ladybug", buffer_pool_size=4 << 30)
        connection, file = ladybug.Connection(database), folder / "rows.parquet"
        types = {pa.int64(): "INT64", pa.string(): "STRING"}
        for label, table in self.nodes.items():
            columns = ", ".join(f"{column.name} {types[column.type]}" for column in table.schema)
            connection.execute(f"CREATE NODE TABLE {label}({columns}, PRIMARY KEY (id))")
            pq.write_table(table, file)
            connection.execute(f"COPY {label} FROM '{file}'")
        for (source, kind, target), table in self.edges.items():
            connection.execute(f"CREATE REL TABLE {kind}(FROM {source} TO {target})")
            pq.write_table(table, file)
            connection.execute(f"COPY {kind} FROM '{file}'")
        return connection
