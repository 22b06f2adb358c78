"""The step that links an asset's faces or voices to people.

It decides who is who at the commit, so it sees what rival writers have added, merged or deleted.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, product

import numpy as np
import pyarrow as pa

from lance_mmkg.people.gallery import VECTOR, Gallery
from lance_mmkg.people.grouping import Group, Sample
from lance_mmkg.people.traits import Trait
from lance_mmkg.store.additions import Additions
from lance_mmkg.store.columns import add_columns
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.references import has_type
from lance_mmkg.store.rows import Batch, key_tuples
from lance_mmkg.store.schema import EDGE_KEY, ENTITIES, SEMANTIC_EDGES, UNNAMED_PERSON
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.updates import Update

# For each person in an asset. The rest of the vectors are never stored.
_KEPT_VECTORS = 5


@dataclass(frozen=True)
class Recognition:
    trait: Trait
    origin: str
    groups: list[Group]

    def apply(self, draft: Draft) -> None:
        if VECTOR.name not in draft.current.table(SEMANTIC_EDGES).schema.names:
            add_columns(draft, SEMANTIC_EDGES, [VECTOR])
        base = draft.current
        linked, names = self._linked(base), self._free_names(base)
        entities, edges = list[dict](), list[dict]()
        for group, matches in zip(self.groups, self._matches(base), strict=True):
            # Subtitles or a user may have said who this is.
            known = Counter(linked[each.id] for each in group.samples if each.id in linked)
            people = [*dict(known.most_common()), *matches]
            if not people and group.weights.max() >= self.trait.least_weight:
                people = [str(uuid.uuid4())]
                entities.append({"id": people[0], "type": "PERSON", "name": next(names)})
            if people:
                edges += self._edges(group, people[0], linked)
        links = {ENTITIES: entities, SEMANTIC_EDGES: edges}
        tables = {name: [_table(base, name, rows)] for name, rows in links.items() if rows}
        Additions(links=tables).apply(draft)
        if taught := [e for e in edges if e["source_id"] in linked and e.get(VECTOR.name)]:
            update = Update(SEMANTIC_EDGES)
            update.add(_table(base, SEMANTIC_EDGES, taught), {VECTOR.name: None})
            update.apply(draft)

    def _matches(self, base: Snapshot) -> Iterator[list[str]]:
        """Whom each group may be, the likeliest first. Of two in one frame, the more alike is."""
        gallery = Gallery(base.table(SEMANTIC_EDGES), self.trait)
        found = [
            (group, gallery.matches(group.mean, self.trait.match_cosine)) for group in self.groups
        ]
        best: dict[tuple[str, str], float] = defaultdict(float)
        for group, scores in found:
            for key in product(scores, group.frames):
                best[key] = max(best[key], min(scores[key[0]], self.trait.certain_cosine))
        for group, scores in found:
            yield [p for p in scores if all(scores[p] >= best[p, f] for f in group.frames)]

    def _edges(self, group: Group, person: str, linked: dict[str, str]) -> Iterator[dict]:
        centre = group.mean / np.linalg.norm(group.mean)
        samples = [each for each in group.samples if linked.get(each.id, person) == person]
        samples.sort(key=lambda each: -(each.vector @ centre))
        kept = _exemplars([each for each in samples if each.weight >= self.trait.least_weight])
        for each in samples:
            confidence = float(np.clip(each.vector @ centre, 0, 1))
            edge = {"target_id": person, "confidence": confidence, "origin": self.origin}
            vector = each.vector.astype("<f4").tobytes() if each.id in kept else None
            yield edge | {"source_id": each.id, "type": self.trait.edge, VECTOR.name: vector}
            for shown_in in filter(None, (each.frame_id, each.clip_id)):
                yield edge | {"source_id": shown_in, "type": "APPEARS_IN"}

    def _linked(self, base: Snapshot) -> dict[str, str]:
        ids = pa.array([each.id for group in self.groups for each in group.samples], pa.string())
        edges = base.rows(SEMANTIC_EDGES, "source_id", ids, EDGE_KEY)
        return dict(key_tuples(edges.filter(has_type(edges, [self.trait.edge])), EDGE_KEY[:2]))

    def _free_names(self, base: Snapshot) -> Iterator[str]:
        names = base.table(ENTITIES).to_table(["name"], filter=f"name LIKE '{self.trait.name}%'")
        taken = filter(None, map(UNNAMED_PERSON.fullmatch, names["name"].to_pylist()))
        last = max((int(match["number"]) for match in taken), default=0)
        yield from (f"{self.trait.name}{number}" for number in count(last + 1))


def _exemplars(samples: list[Sample]) -> set[str]:
    """The ids of a few samples, from the most typical on, short of the least typical quarter."""
    if len(samples) > _KEPT_VECTORS:
        last = max(len(samples) * 3 // 4, _KEPT_VECTORS - 1)
        samples = [samples[at] for at in np.linspace(0, last, _KEPT_VECTORS, dtype=int)]
    return {each.id for each in samples}


def _table(base: Snapshot, name: str, rows: list[dict]) -> pa.Table:
    return Batch(rows, name, base.table(name).schema, 0, base.record.types).to_keep()
