"""Declaring entity and edge types."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.query.config import find_name
from lance_mmkg.query.media import media_config
from lance_mmkg.query.media_types import BUILT_IN_TYPES, Label, MediaTypes, entity_label
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.schema import ENTITIES, SEMANTIC_EDGES

MOST_TYPES = 127
"""Of one table, whose column `type` has 8-bit codes."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True)
class Declaration:
    """A step that adds types to the record. One that is there already changes nothing."""

    entities: tuple[str, ...]
    edges: tuple[tuple[str, str, str], ...]
    """Each type, and the labels of its source and its target as the user wrote them."""

    @classmethod
    def read(
        cls, entities: Iterable[str] | None, edges: Mapping[str, Sequence[str]] | None
    ) -> Self:
        entities, edges = () if entities is None else entities, {} if edges is None else edges
        if isinstance(entities, str | Mapping) or not isinstance(entities, Iterable):
            raise InvalidInputError(f"give the entity types as a list of names, not {entities!r}")
        if not isinstance(edges, Mapping):
            raise InvalidInputError('give the edge types as {"TYPE": ("Source", "Target")}')
        return cls(
            tuple(map(_type_name, entities)),
            tuple((_type_name(name), *_ends(name, ends)) for name, ends in edges.items()),
        )

    def added_to(self, types: MediaTypes) -> MediaTypes:
        """Some types together with these. Raises `InvalidInputError` if they disagree."""
        if max(len(self.entities), len(self.edges)) > 2 * MOST_TYPES:
            raise _too_many()
        for name in self.entities:
            types = _with_entity(types, name)
        for name, source, target in self.edges:
            types = _with_edge(types, name, _label(types, source), _label(types, target))
        if max(len(types.of_table(table)) for table in (ENTITIES, SEMANTIC_EDGES)) > MOST_TYPES:
            raise _too_many()
        return types

    def apply(self, draft: Draft) -> None:
        types = self.added_to(draft.record.types)
        edges = tuple((name, *ends) for name, ends in types.declared_edges.items())
        draft.record = replace(draft.record, entity_types=types.declared_entities, edge_types=edges)


def _too_many() -> InvalidInputError:
    return InvalidInputError(
        f"a graph has at most {MOST_TYPES} entity types and {MOST_TYPES} types of semantic edge; "
        "tell the rest apart by a column of your own"
    )


def _type_name(name: Any) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
        raise InvalidInputError(
            f"{name!r} cannot name a type; use up to 64 of the letters A to Z, digits and _, "
            "starting with a letter"
        )
    return name.strip().upper()


def _ends(name: str, ends: Any) -> tuple[str, str]:
    if not isinstance(ends, list | tuple) or [isinstance(end, str) for end in ends] != [True] * 2:
        raise InvalidInputError(
            f'the ends of {name} must be two labels, such as ("Person", "Entity"), not {ends!r}'
        )
    return ends[0].strip(), ends[1].strip()


def _with_entity(types: MediaTypes, name: str) -> MediaTypes:
    if name in types.of_table(ENTITIES):
        return types
    if taken := find_name(entity_label(name), types.labels):
        raise InvalidInputError(
            f"the entity type {name} would have the label {taken}, which is taken"
        )
    return MediaTypes((*types.declared_entities, name), types.declared_edges)


def _label(types: MediaTypes, given: str) -> Label:
    """A label by its name or by its type. Of two names for the same rows, the first."""
    if not (name := find_name(given.replace("_", ""), types.labels)):
        raise InvalidInputError(
            f"there is no label {given!r}; declare it as an entity type, or use one of "
            f"{', '.join(types.labels)}"
        )
    found = types.labels[name]
    return next(it for it in types.labels.values() if it._replace(name=name) == found)


def _with_edge(types: MediaTypes, name: str, source: Label, target: Label) -> MediaTypes:
    if known := types.edges.get(name):
        old = types.labels[known.source], types.labels[known.target]
        if old == (source, target):
            return types
        # Stored edges stay right only under labels that cover their ends.
        is_wider = all(map(Label.covers, (source, target), old))
        if name in BUILT_IN_TYPES.edges or not is_wider:
            raise InvalidInputError(
                f"{name} already goes from {known.source} to {known.target}, so it cannot go from "
                f"{source.name} to {target.name}; give the new edges another type"
            )
    elif any(edge.name == name for edge in media_config(BUILT_IN_TYPES).relationships):
        raise InvalidInputError(
            f"{name} is built in, and follows from other rows; nobody writes it"
        )
    edges = types.declared_edges | {name: (source.name, target.name)}
    return MediaTypes(types.declared_entities, edges)
