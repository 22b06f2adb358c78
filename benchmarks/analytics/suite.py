"""A set of questions over one graph, and the stacks that answer them."""

import pickle
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import ladybug
import pyarrow as pa
import pyarrow.parquet as pq
from lance_mmkg import CypherEngine, GraphConfig
from turns import take_turn


@dataclass(frozen=True)
class Question:
    name: str
    cypher: str
    peer: str | None = None
    """The peer's own wording, where it differs."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    lance_graph: str | None = None
    """The wording for lance-graph, which cannot pass a node through `WITH`."""


@dataclass(frozen=True)
class Side:
    """A stack that runs in this process."""

    answer: Callable[[Question], pa.Table]

    def turn(self, question: Question) -> list[float]:
        return take_turn(partial(self.answer, question))


class LanceGraph:
    """lance-graph, in a child process that times itself and ends with this one."""

    def __init__(self, python: str, nodes: dict[str, pa.Table], edges: dict[str, pa.Table]) -> None:
        command = [*shlex.split(python), str(Path(__file__).with_name("lance_graph_child.py"))]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert child.stdin and child.stdout
        self._child, self._requests, self._replies = child, child.stdin, child.stdout
        pickle.dump((nodes, edges), self._requests)

    def answer(self, question: Question) -> pa.Table | None:
        """None if it refuses the question."""
        return self._ask(question, is_timed=False)

    def turn(self, question: Question) -> list[float]:
        return self._ask(question, is_timed=True)

    def _ask(self, question: Question, is_timed: bool) -> Any:
        # Its engine takes no parameters.
        literals = {name: repr(value) for name, value in question.parameters.items()}
        cypher = Template(question.lance_graph or question.cypher).substitute(literals)
        pickle.dump((cypher, is_timed), self._requests)
        self._requests.flush()
        return pickle.load(self._replies)


@dataclass(frozen=True)
class Suite:
    questions: Iterable[Question]
    ours: Side
    peers: dict[str, Side | LanceGraph]


@dataclass(frozen=True)
class TableGraph:
    """Node tables with an `id`, and edge tables with a `src` and a `dst`."""

    nodes: dict[str, pa.Table]
    edges: dict[tuple[str, str, str], pa.Table]
    """By source label, type and target label."""

    def suite(
        self, questions: Iterable[Question], folder: Path, lance_graph: str | None = None
    ) -> Suite:
        """Against Ladybug and, given the command of a Python that has it, lance-graph."""
        engine, connection = self._engine(), self._ladybug(folder)

        def ask_ladybug(question: Question) -> pa.Table:
            cypher = question.peer or question.cypher
            return connection.execute(cypher, dict(question.parameters)).get_as_arrow()

        peers: dict[str, Side | LanceGraph] = {"Ladybug": Side(ask_ladybug)}
        if lance_graph:
            peers["lance-graph"] = LanceGraph(lance_graph, self.nodes, self._edges_by_type)
        return Suite(questions, Side(lambda it: engine.execute(it.cypher, it.parameters)), peers)

    @property
    def _edges_by_type(self) -> dict[str, pa.Table]:
        return {kind: table for (_, kind, _), table in self.edges.items()}

    def _engine(self) -> CypherEngine:
        config = GraphConfig.builder()
        for label in self.nodes:
            config = config.with_node_label(label, "id")
        for source, kind, target in self.edges:
            config = config.with_relationship(
                kind, "src", "dst", source_label=source, target_label=target
            )
        return CypherEngine(config.build(), self.nodes | self._edges_by_type)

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
