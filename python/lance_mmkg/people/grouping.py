"""Sorting one asset's faces, or its voices, by person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lance_mmkg.people.traits import Trait

_BLOCK = 512


class Sample(NamedTuple):
    """A face, or some speech."""

    id: str
    """Its node's."""
    vector: np.ndarray
    weight: float
    frame_id: str | None = None
    clip_id: str | None = None


@dataclass(eq=False)
class Group:
    """Samples of one person."""

    samples: list[Sample]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.array([each.weight for each in self.samples], np.float32)

    @cached_property
    def mean(self) -> np.ndarray:
        """The product of two of these is the mean cosine between their samples."""
        weights = self.weights if self.weights.any() else None
        return np.average([each.vector for each in self.samples], axis=0, weights=weights)

    @cached_property
    def frames(self) -> set[str]:
        return {each.frame_id for each in self.samples if each.frame_id}


def joined(groups: Sequence[Group], trait: Trait) -> list[Group]:
    """The groups joined into one for each person, in the order in which the people first come.

    One that is too slight to learn from joins another or stays alone, so that poor samples, which
    are all somewhat alike, make no person of their own.
    """
    order = {id(each): at for at, group in enumerate(groups) for each in group.samples}
    good = [group for group in groups if group.weights.max() >= trait.least_weight]
    poor = [group for group in groups if group.weights.max() < trait.least_weight]
    # A video shows the same few people for a while, so blocks leave little for the last pass.
    blocks = (good[first : first + _BLOCK] for first in range(0, len(good), _BLOCK))
    linked = _linked([group for block in blocks for group in _linked(block, trait)], trait)

    solid = [group for group in linked if group.weights.sum() >= trait.solid_weight]
    means, found = np.array([group.mean for group in solid]), [[*g.samples] for g in solid]
    for group in (*(each for each in linked if each.weights.sum() < trait.solid_weight), *poor):
        if (
            solid
            and (at := _nearest(group, solid, means @ group.mean, trait.join_cosine, trait)) >= 0
        ):
            found[at] += group.samples
        else:
            found.append(group.samples)
    return list(map(Group, sorted(found, key=lambda some: min(order[id(each)] for each in some))))


def _linked(groups: list[Group], trait: Trait) -> list[Group]:
    """Average linkage, by a chain of nearest neighbours, in linear memory."""
    groups, means = list(groups), np.array([group.mean for group in groups])
    waiting, chain, done = set(range(len(groups))), list[int](), []
    while waiting:
        chain = chain or [min(waiting)]
        scores = means @ means[last := chain[-1]]
        scores[last] = 0
        nearest = _nearest(groups[last], groups, scores, trait.match_cosine, trait)
        if nearest >= 0 and nearest not in chain:
            chain.append(nearest)
            continue
        waiting.remove(chain.pop())
        means[last] = 0
        if nearest < 0:
            done.append(groups[last])
        else:
            del chain[chain.index(nearest) :]
            groups[nearest] = Group(groups[nearest].samples + groups[last].samples)
            means[nearest] = groups[nearest].mean
    return done


def _nearest(
    group: Group, others: Sequence[Group], scores: np.ndarray, least: float, trait: Trait
) -> int:
    """The place of the most alike that may be the same person, or -1."""
    for at in sorted(np.flatnonzero(scores >= least).tolist(), key=lambda at: -scores[at]):
        if scores[at] >= trait.certain_cosine or group.frames.isdisjoint(others[at].frames):
            return at
    return -1
