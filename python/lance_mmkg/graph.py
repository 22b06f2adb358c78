"""`MediaGraph`: the store, with the operations that are built on it."""

from lance_mmkg.store import GraphStore


class MediaGraph(GraphStore):
    """A media library: graph, vectors and media bytes in one Lance folder.

    Start with `MediaGraph.create` or `MediaGraph.open`.
    """
