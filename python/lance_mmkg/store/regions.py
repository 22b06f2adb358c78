"""Finding the regions that go with some frames."""

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.query.media_types import REGION_TYPES
from lance_mmkg.store.keys import Keys
from lance_mmkg.store.references import has_type, is_absent
from lance_mmkg.store.schema import EDGE_KEY, MEDIA, TEMPORAL_EDGES
from lance_mmkg.store.snapshot import Snapshot


def regions_only_of(base: Snapshot, frames: Keys) -> Keys:
    """The ids of the stored regions that are part of some of these nodes, and of no other."""
    if "box" not in base.table(MEDIA).schema.names:
        return pa.array([], pa.string())
    parts = base.rows(TEMPORAL_EDGES, "target_id", frames, ["source_id"])["source_id"]
    nodes = base.rows(MEDIA, "id", parts, ["type"])
    regions = nodes.filter(has_type(nodes, REGION_TYPES))
    edges = base.rows(TEMPORAL_EDGES, "source_id", regions["id"], EDGE_KEY)
    return orphaned_regions(regions, edges, frames)


def orphaned_regions(nodes: pa.Table, edges: pa.Table, frames: Keys) -> Keys:
    """The ids of the regions among `nodes` that would have no frame left without `frames`."""
    regions = nodes["id"].filter(has_type(nodes, REGION_TYPES))
    parts = edges.filter(has_type(edges, ["PART_OF"]))
    held = parts["source_id"].filter(is_absent(parts["target_id"], frames))
    return regions.filter(pc.and_(pc.is_in(regions, parts["source_id"]), is_absent(regions, held)))
