"""Finding faces, and linking each to whose it is."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models.faces import FACE_MODEL, find_faces
from lance_mmkg.people.grouping import Sample, joined
from lance_mmkg.people.tracks import Box, tracks
from lance_mmkg.people.traits import FACE

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset, Node
    from lance_mmkg.enrichers.writer import AssetWriter


class Faces(Enricher):
    """A `Face` that `DEPICTS` a `Person`, with `APPEARS_IN` from its frame and its clip."""

    name = "faces"
    option = "people"
    help = "Tell people apart by face and voice. This stores biometric data."
    reads = "frames"
    model = FACE_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        from lance_mmkg.people.recognition import Recognition

        groups = [
            track
            for scene in asset.scenes
            for track in tracks(list(_add_faces(asset, rows, frame)) for frame in scene)
        ]
        if groups:
            rows.steps.append(Recognition(FACE, self.model, joined(groups, FACE)))


def _add_faces(asset: "Asset", rows: "AssetWriter", frame: "Node") -> Iterator[tuple[Box, Sample]]:
    for face in find_faces(asset.payload(frame)):
        region = rows.add_region(frame, "FACE", face.box, face.confidence)
        if face.vector is not None:
            yield face.box, Sample(region.id, face.vector, face.is_clear, frame.id, frame.clip_id)
