"""Linking frames to the people and objects that they show."""

from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models.detector import DETECTOR_MODEL

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter


class Objects(Enricher):
    """A `Detection` for each thing, of an `Object` or of the one `Person` that is anybody."""

    name = "objects"
    option = "entities"
    help = "Link the people, objects and places seen or named."
    reads = "frames"
    model = DETECTOR_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        from lance_mmkg.knowledge.entities import shown_edge
        from lance_mmkg.knowledge.objects import objects_in

        scenes = [s for s in asset.scenes if not any(self.model in frame.origins for frame in s)]
        frames = [frame for scene in scenes for frame in scene]
        for frame, found in zip(frames, objects_in(map(asset.payload, frames)), strict=True):
            for name, confidence, box in found:
                kind = "PERSON" if name == "person" else "OBJECT"
                rows.link(frame, shown_edge(kind), kind, name, confidence)
                region = rows.add_region(frame, "DETECTION", box, confidence)
                rows.link(region, "DEPICTS", kind, name, confidence)
