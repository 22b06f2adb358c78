"""A media graph's schema, described so that it is all that one needs to write Cypher for it."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import pyarrow as pa
from pyarrow import types as arrow_types

from lance_mmkg.query.config import RelationshipMapping
from lance_mmkg.query.guide import ABOUT_EDGES, ABOUT_LABELS, ABOUT_PROPERTIES, GUIDE
from lance_mmkg.query.media import media_config
from lance_mmkg.query.media_types import TOP_LABELS, Label, MediaTypes
from lance_mmkg.tabular.casts import is_bytes, is_list, is_text

_Query = Callable[[str], pa.Table]

_UNUSED = {"Region": ("blob_data", "embedding", "metadata", "checksum")}

_SCALARS: list[tuple[Callable[[pa.DataType], bool], str]] = [
    (is_text, "STRING"),
    (is_bytes, "BYTES"),
    (arrow_types.is_boolean, "BOOLEAN"),
    (arrow_types.is_integer, "INTEGER"),
    (arrow_types.is_floating, "FLOAT"),
    (arrow_types.is_decimal, "DECIMAL"),
    (arrow_types.is_date, "DATE"),
    (arrow_types.is_time, "LOCAL TIME"),
    (arrow_types.is_duration, "DURATION"),
]


def describe_schema(
    types: MediaTypes, columns: Mapping[str, Sequence[pa.Field]], query: _Query
) -> dict[str, Any]:
    """Plain values, given each table's columns and a way to count its rows."""

    def count(pattern: str) -> int:
        return query(f"MATCH {pattern} RETURN count(*)")[0][0].as_py()

    def sublabels(labels: list[Label]) -> list[dict[str, Any]]:
        names: dict[str, list[str]] = {}
        for label in labels:
            if label.name not in TOP_LABELS:
                names.setdefault(label.types[0], []).append(label.name)
        return [
            _without_blanks(label=name, aliases=aliases, type=kind, about=ABOUT_LABELS.get(name))
            | {"count": count(f"(:`{name}`)")}
            for kind, (name, *aliases) in names.items()
        ]

    def nodes(top: Label) -> dict[str, Any]:
        name, table = top.name, top.table
        labels = list(filter(top.covers, types.labels.values()))
        fields = [field for field in columns[table] if field.name not in _UNUSED.get(name, ())]
        return _without_blanks(
            label=name,
            labels=[label.name for label in labels],
            about=ABOUT_LABELS[name],
            sublabels=sublabels(labels),
            properties={field.name: _cypher_type(field.type) for field in fields},
            about_properties=dict(ABOUT_PROPERTIES[name]),
        ) | {"table": table, "count": count(f"(:{name})")}

    def edges(edge: RelationshipMapping) -> dict[str, Any]:
        sources, targets = ("|".join(dict.fromkeys(side)) for side in zip(*edge.ends, strict=True))
        fields = [] if edge.is_implied else columns[edge.table]
        return _without_blanks(
            type=edge.name,
            pattern=f"(:{sources})-[:{edge.name}]->(:{targets})",
            source=sources,
            target=targets,
            about=ABOUT_EDGES.get(edge.name),
        ) | {
            "properties": {
                field.name: _cypher_type(field.type)
                for field in fields
                if field.name not in (edge.source_field, edge.target_field, "type")
            },
            "count": count(f"()-[:`{edge.name}`]->()"),
        }

    return {
        "nodes": [nodes(types.labels[name]) for name in TOP_LABELS],
        "edges": [edges(edge) for edge in media_config(types).relationships],
        **deepcopy(GUIDE),
    }


def _without_blanks(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _cypher_type(kind: pa.DataType) -> str:
    if isinstance(kind, pa.BaseExtensionType):
        return _cypher_type(kind.storage_type)
    if arrow_types.is_dictionary(kind):
        return _cypher_type(kind.value_type)
    if is_list(kind):
        return f"LIST<{_cypher_type(kind.value_type)}>"
    if arrow_types.is_struct(kind):
        return f"MAP{{{', '.join(f'{it.name}: {_cypher_type(it.type)}' for it in kind)}}}"
    if arrow_types.is_timestamp(kind):
        return "ZONED DATETIME" if kind.tz else "LOCAL DATETIME"
    return next((name for fits, name in _SCALARS if fits(kind)), str(kind).upper())
