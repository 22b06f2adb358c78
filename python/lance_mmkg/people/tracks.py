"""Following faces from frame to frame, which holds a person together while they turn away."""

from collections.abc import Iterable, Sequence
from itertools import product

from lance_mmkg.people.grouping import Group, Sample

Box = Sequence[float]

_LEAST_OVERLAP = 0.3
# Below this, someone else has taken the place, as when a call shows whoever speaks.
_LEAST_SIMILARITY = 0.3


def tracks(frames: Iterable[list[tuple[Box, Sample]]]) -> list[Group]:
    """The faces that stay in one place, given those of each frame of a scene."""
    found: list[list[Sample]] = []
    before: list[tuple[Box, list[Sample]]] = []
    for faces in frames:
        pairs = [
            (face.vector @ track[-1].vector, new, old)
            for (new, (box, face)), (old, (place, track)) in product(
                enumerate(faces), enumerate(before)
            )
            if _overlap(box, place) >= _LEAST_OVERLAP
        ]
        follows: dict[int, int] = {}
        for similarity, new, old in sorted(pairs, reverse=True):
            if similarity >= _LEAST_SIMILARITY and old not in follows.values():
                follows.setdefault(new, old)
        now = []
        for new, (box, face) in enumerate(faces):
            if new not in follows:
                found.append([])
            track = before[follows[new]][1] if new in follows else found[-1]
            track.append(face)
            now.append((box, track))
        before = now
    return list(map(Group, found))


def _overlap(a: Box, b: Box) -> float:
    """Their intersection over their union."""
    width, height = (
        max(min(a[n] + a[n + 2], b[n] + b[n + 2]) - max(a[n], b[n]), 0) for n in (0, 1)
    )
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)
