"""The types of a media graph's nodes and edges: the built-in ones, and those that it declares."""

from collections.abc import Mapping
from typing import NamedTuple

MEDIA = "MediaNodes"
TEMPORAL_EDGES = "TemporalEdges"
SEMANTIC_EDGES = "SemanticEdges"
ENTITIES = "Entities"
ASSETS = "Assets"


class Label(NamedTuple):
    """The rows of a table of nodes that have one of some `types`, or with none, all of them."""

    name: str
    table: str
    types: tuple[str, ...] = ()

    def covers(self, other: "Label") -> bool:
        """Whether every node with the other label has this one."""
        is_within = bool(other.types) and set(other.types) <= set(self.types)
        return self.table == other.table and (not self.types or is_within)


class EdgeType(NamedTuple):
    """A stored type of edge, and the labels that the store requires of its ends."""

    name: str
    table: str
    source: str
    target: str


TABLE_LABELS = {MEDIA: "Media", ENTITIES: "Entity", ASSETS: "Asset"}
"""The label that stands for each table at the end of an edge, where any of its rows may be."""

TOP_LABELS = ("Media", "Entity", "Asset", "Region")
"""Each node has just one of these."""

REGION_TYPES = ("FACE", "DETECTION", "SCREEN_TEXT")

_MEDIA_LABELS = (
    Label("Frame", MEDIA, ("IMAGE",)),
    Label("Image", MEDIA, ("IMAGE",)),
    Label("Clip", MEDIA, ("VIDEO_CLIP",)),
    Label("VideoClip", MEDIA, ("VIDEO_CLIP",)),
    Label("AudioSegment", MEDIA, ("AUDIO_SEGMENT",)),
    Label("Media", MEDIA, ("IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT")),
    Label("Face", MEDIA, ("FACE",)),
    Label("Detection", MEDIA, ("DETECTION",)),
    Label("ScreenText", MEDIA, ("SCREEN_TEXT",)),
    Label("Region", MEDIA, REGION_TYPES),
)
_ENTITY_TYPES = ("PERSON", "OBJECT", "LOCATION", "SOUND")
_EDGE_TYPES = (
    EdgeType("NEXT_SCENE", TEMPORAL_EDGES, "Media", "Media"),
    EdgeType("NEXT_FRAME", TEMPORAL_EDGES, "Media", "Media"),
    EdgeType("PART_OF", TEMPORAL_EDGES, "Media", "Media"),
    EdgeType("CONTAINS", SEMANTIC_EDGES, "Media", "Entity"),
    EdgeType("APPEARS_IN", SEMANTIC_EDGES, "Media", "Entity"),
    EdgeType("MENTIONED", SEMANTIC_EDGES, "Media", "Entity"),
    EdgeType("SPOKEN_BY", SEMANTIC_EDGES, "AudioSegment", "Person"),
    EdgeType("DEPICTS", SEMANTIC_EDGES, "Region", "Entity"),
)


def entity_label(entity_type: str) -> str:
    """What Cypher calls the entities of a type: `TV_SHOW` is `TvShow`."""
    return "".join(word.capitalize() for word in entity_type.split("_"))


class MediaTypes:
    """All the types of one graph, given those that its record declares. It never changes."""

    def __init__(
        self,
        entities: tuple[str, ...] = (),
        edges: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        self.declared_entities, self.declared_edges = entities, dict(edges or {})
        entity, asset = (Label(TABLE_LABELS[table], table) for table in (ENTITIES, ASSETS))
        kinds = (Label(entity_label(name), ENTITIES, (name,)) for name in _ENTITY_TYPES + entities)
        self.labels = {label.name: label for label in (*_MEDIA_LABELS, *kinds, entity, asset)}
        own = (EdgeType(name, SEMANTIC_EDGES, *ends) for name, ends in self.declared_edges.items())
        self.edges = {edge.name: edge for edge in (*_EDGE_TYPES, *own)}

    def of_table(self, table: str) -> tuple[str, ...]:
        """The values that a table's column `type` may hold. Empty if it has no such column."""
        nodes = [kind for it in self.labels.values() if it.table == table for kind in it.types]
        edges = [edge.name for edge in self.edges.values() if edge.table == table]
        return tuple(dict.fromkeys(nodes + edges))


BUILT_IN_TYPES = MediaTypes()
