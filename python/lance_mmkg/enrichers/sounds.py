"""Marking laughter, applause and music."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lance_mmkg.enrichers.protocol import Enricher

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter

_LONGEST_SEGMENT_SECONDS = 30


class Sounds(Enricher):
    """An `AudioSegment` with no `text` on each sound's own time, which `CONTAINS` a `Sound`."""

    name = "sounds"
    help = "Mark laughter, applause and music."
    default = True
    reads = "sound"

    @property
    def model(self) -> str:
        return self.settings.sound_model

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        from lance_mmkg.knowledge.sounds import find_sounds

        for offset, chunks in asset.channels():
            for sound in find_sounds(chunks, self.model):
                parts = math.ceil((sound.end - sound.start) / _LONGEST_SEGMENT_SECONDS)
                cuts = np.linspace(sound.start, sound.end, parts + 1).round(2)
                for start, end in pairwise((offset + cuts).tolist()):
                    segment = rows.add_segment(start, end)
                    rows.link(segment, "CONTAINS", "SOUND", sound.name, sound.confidence)
