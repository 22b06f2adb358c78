"""The stored vectors of the people whom a graph knows."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
from lance import LanceDataset

from lance_mmkg.people.traits import Trait

VECTOR = pa.field("biometric_vector", pa.binary())
"""A column of `SemanticEdges`, so that a vector is deleted with its node or with its person.

It holds float32 bytes, which the agent's tools do not show to a chat model as they would numbers.
"""

# One stray vector must not make a match, and a person may look quite different in another file.
_NEAREST = 3


class Gallery:
    def __init__(self, edges: LanceDataset, trait: Trait) -> None:
        self._people: list[str] = []
        self._vectors = np.zeros(0)
        if VECTOR.name in edges.schema.names:
            rows = edges.to_table(
                ["target_id", VECTOR.name],
                filter=f"type = '{trait.edge}' AND {VECTOR.name} IS NOT NULL",
            )
            self._people = rows["target_id"].to_pylist()
            self._vectors = np.frombuffer(b"".join(rows[VECTOR.name].to_pylist()), "<f4")
        self._places = defaultdict(list)
        for place, person in enumerate(self._people):
            self._places[person].append(place)

    def matches(self, vector: np.ndarray, least: float) -> dict[str, float]:
        """By id, the people whose nearest vectors reach a mean similarity, the most alike first."""
        scores = self._vectors.reshape(-1, len(vector)) @ vector
        people = {self._people[place] for place in np.flatnonzero(scores >= least)}
        ranked = [(np.sort(scores[self._places[each]])[-_NEAREST:].mean(), each) for each in people]
        return {id_: float(score) for score, id_ in sorted(ranked, reverse=True) if score >= least}
