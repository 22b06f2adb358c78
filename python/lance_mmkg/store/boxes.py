"""What a region's row must hold."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.query.media_types import REGION_TYPES
from lance_mmkg.store.schema import BOX

REGION_COLUMNS = ("type", "box", "confidence")

_ROUNDING = 1e-5


def region_problems(nodes: pa.Table) -> Iterator[tuple[int, str]]:
    """Each region among some media nodes that cannot be stored: its row, and why."""
    rows = np.flatnonzero(pc.is_in(nodes["type"], pa.array(REGION_TYPES)).to_numpy())
    if not len(rows):
        return
    boxes = nodes["box"].take(rows) if "box" in nodes.column_names else pa.nulls(len(rows), BOX)
    if boxes.type != BOX:
        yield rows[0], "a region needs the column 'box', but one of your own has that name; drop it"
        return
    x, y, width, height = (np.asarray(pc.struct_field(boxes, field.name)) for field in BOX)
    is_inside = np.min([x, y, width, height], axis=0) >= 0
    is_inside &= np.maximum(x + width, y + height) <= 1 + _ROUNDING
    for row in rows[~is_inside]:
        yield row, "a region needs a box of x, y, width and height, within a frame from 0 to 1"
    if "confidence" in nodes.column_names and pa.types.is_floating(nodes["confidence"].type):
        confidence = nodes["confidence"].take(rows).fill_null(1).to_numpy()
        for row in rows[~((confidence >= 0) & (confidence <= 1))]:
            yield row, "confidence must be from 0 to 1"
