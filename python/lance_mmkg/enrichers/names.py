"""Linking speech to the people and places that it names."""

from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models.names import NAME_MODEL, find_names

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter


class Names(Enricher):
    """`MENTIONED` edges to a `Person` or a `Location`."""

    name = "names"
    option = "entities"
    reads = "speech"
    model = NAME_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        for said in asset.speech:
            if self.model not in said.origins:
                asset.on_progress(said.start)
                for name in find_names(said.text or ""):
                    rows.link(said, "MENTIONED", name.type, name.text, name.confidence)
