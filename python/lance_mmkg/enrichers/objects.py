"""Linking frames to the people and objects that they show."""

from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models.detector import DETECTOR_MODEL, detect_objects

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter


class Objects(Enricher):
    """`CONTAINS` an `Object`, and `APPEARS_IN` for the one `Person` that stands for anybody."""

    name = "objects"
    option = "entities"
    help = "Link the people, objects and places seen or named."
    reads = "frames"
    model = DETECTOR_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        scenes = [s for s in asset.scenes if not any(self.model in frame.origins for frame in s)]
        for frame in (frame for scene in scenes for frame in scene):
            for name, confidence in detect_objects(asset.payload(frame)).items():
                if name == "person":
                    rows.link(frame, "APPEARS_IN", "PERSON", name, confidence)
                else:
                    rows.link(frame, "CONTAINS", "OBJECT", name, confidence)
