"""The objects in a series of frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from lance_mmkg.knowledge.changes import changed_cells, outline
from lance_mmkg.models.detector import SHORT_SIDE, Detected, detect_objects, fitted
from lance_mmkg.models.picture import Picture, as_picture


def objects_in(frames: Iterable[Picture]) -> Iterator[list[Detected]]:
    """What each frame shows. One in which nothing has changed shows what the last one did."""
    seen, found = None, list[Detected]()
    for frame in frames:
        # Twice the model's size, so that a large photo loses nothing by being decoded smaller.
        picture = fitted(as_picture(frame, 2 * SHORT_SIDE))
        shown = outline(np.asarray(picture))
        if changed_cells(seen, shown).any():
            seen, found = shown, detect_objects(picture)
        yield found
