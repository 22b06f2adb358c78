"""Which tables are nodes and which are edges."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lance_mmkg.errors import QueryError

RowFilter = tuple[str, list[str]] | None
"""A column, and the values of it that keep a row. None keeps every row."""


class NodeMapping(NamedTuple):
    """A label's rows."""

    name: str
    table: str
    id_field: str
    only: RowFilter = None


class RelationshipMapping(NamedTuple):
    """An edge type's rows."""

    name: str
    table: str
    source_field: str
    target_field: str
    source_label: str | None = None
    target_label: str | None = None
    only: RowFilter = None
    ends: tuple[tuple[str, str], ...] = ()
    """The pairs of labels that it is meant to join, where those say more than the two above."""
    is_implied: bool = False
    """It lies in its source's table, has no properties, and is followed only where it is named."""


def find_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` means: itself, or else one that differs only in case."""
    matches = [candidate for candidate in known if candidate.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


@dataclass(frozen=True, repr=False)
class GraphConfig:
    """How tables are read as a property graph. Start from `GraphConfig.builder()`."""

    nodes: tuple[NodeMapping, ...] = ()
    relationships: tuple[RelationshipMapping, ...] = ()
    is_media: bool = False

    @staticmethod
    def builder() -> "GraphConfigBuilder":
        """An empty builder."""
        return GraphConfigBuilder()

    def node_labels(self) -> list[str]:
        """The labels, in lower case."""
        return [node.name.lower() for node in self.nodes]

    def relationship_types(self) -> list[str]:
        """The edge types, in lower case."""
        return [edge.name.lower() for edge in self.relationships]

    def table_names(self) -> list[str]:
        """The tables that the labels and edge types read."""
        names = [node.table for node in self.nodes] + [edge.table for edge in self.relationships]
        return list(dict.fromkeys(names))

    def merged(self, other: "GraphConfig") -> "GraphConfig":
        """Both configurations. Where they share a name, ignoring case, `other` wins."""
        nodes = {node.name.lower(): node for node in self.nodes + other.nodes}
        edges = {edge.name.lower(): edge for edge in self.relationships + other.relationships}
        is_media = self.is_media or other.is_media
        return GraphConfig(tuple(nodes.values()), tuple(edges.values()), is_media)

    def __repr__(self) -> str:
        return f"GraphConfig(nodes={self.node_labels()}, relationships={self.relationship_types()})"


@dataclass(frozen=True)
class GraphConfigBuilder:
    """Builds a `GraphConfig`. Each method returns a new builder."""

    _config: GraphConfig = field(default_factory=GraphConfig)

    def with_node_label(self, label: str, id_field: str) -> "GraphConfigBuilder":
        """Read the table named `label` as nodes, identified by the column `id_field`."""
        added = GraphConfig(nodes=(NodeMapping(label, label, id_field),))
        return replace(self, _config=self._config.merged(added))

    def with_relationship(
        self,
        rel_type: str,
        source_field: str,
        target_field: str,
        *,
        source_label: str | None = None,
        target_label: str | None = None,
    ) -> "GraphConfigBuilder":
        """Read the table named `rel_type` as edges between the ids in two columns.

        Name the labels of the two ends where ids repeat across labels.
        """
        edge = RelationshipMapping(
            rel_type, rel_type, source_field, target_field, source_label, target_label
        )
        return replace(self, _config=self._config.merged(GraphConfig(relationships=(edge,))))

    def build(self) -> GraphConfig:
        """The configuration. Raises `QueryError` if a column or an end label is not named right."""
        config = self._config
        for node in config.nodes:
            if not node.id_field:
                raise QueryError(f"label {node.name} needs the name of its id column")
        for edge in config.relationships:
            if not (edge.source_field and edge.target_field):
                raise QueryError(f"edge type {edge.name} needs the names of its two id columns")
            for label in (edge.source_label, edge.target_label):
                if label is not None and label.lower() not in config.node_labels():
                    raise QueryError(f"edge type {edge.name} ends at unknown label {label}")
        return config
