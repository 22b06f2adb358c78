"""What a media graph lends the engine for `text_similarity` and `relevance`."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

RunQuery = Callable[[str, dict[str, Any]], pa.Table]
"""Runs Cypher, with parameters, on the version that is being searched."""


class Prior(NamedTuple):
    """What happens to the log-odds of one class of nodes."""

    shift: float = 0
    """It is added. Minus infinity leaves them with no such evidence."""
    floor: float = -inf
    """The least that they get, whatever else is known of them."""


class Criteria(NamedTuple):
    """What one kind of evidence makes of a query. The engine turns it into each node's log-odds."""

    priors: tuple[tuple[Prior, Prior], tuple[Prior, Prior]]
    """By whether a node is sound, and then by whether it is linked."""
    linked: np.ndarray | None = None
    """The nodes that are linked to what the query names, as uint64s of Cypher's `id`."""
    vector: np.ndarray | None = None
    """What the nodes' vectors are compared with. A cosine counts `slope * (cosine - even)`."""
    slope: float = 0
    even: float = 0
    keywords: str = ""
    keyword_weight: float = 1
    """How far it counts for a text to have all the keywords, from 0 to 1."""
    phrase: str = ""
    """Words that count for more where they stand together."""


class SearchModels(Protocol):
    """The models of one version of a graph."""

    @property
    def stored(self) -> tuple[str, Any] | None:
        """The name of a table of nodes, and a table of `node_id` and `vector` for its texts."""

    @property
    def dimension(self) -> int: ...
    @property
    def is_monolingual(self) -> bool:
        """Whether the sentence model takes all text in a language that it lacks to be alike."""

    def understands(self, texts: Sequence[str]) -> list[bool]: ...
    def embed_queries(self, texts: Sequence[str]) -> np.ndarray: ...
    def embed_passages(self, texts: Sequence[str]) -> np.ndarray:
        """The same vectors, for texts of the graph that have none stored."""

    def criteria(self, run: RunQuery, query: str | bytes, visual: bool, has_text: bool) -> Criteria:
        """Read a query for the nodes' embeddings if `visual`, and else for their texts."""
