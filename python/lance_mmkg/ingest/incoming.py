"""A file that is being ingested, as enrichers see it."""

import uuid
from functools import cached_property, partial
from pathlib import Path

from lance_mmkg.enrichers.asset import Asset, Node, Recording
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.ingest.files import MediaFile
from lance_mmkg.media.sound import SAMPLE_RATE, read_channels
from lance_mmkg.media.source import Source

_ASSET_IDS = uuid.UUID("b0c6a1de-3f52-4e8b-8d07-6a9e52c4f1b3")


class IncomingAsset(Asset):
    """Its sound comes from the original, which has every channel. A photo has no `source`."""

    def __init__(self, file: MediaFile, source: Source | None) -> None:
        super().__init__(str(uuid.uuid5(_ASSET_IDS, file.content_hash)), file.url, [])
        self._path = file.path
        self._source = source

    @cached_property
    def duration(self) -> float:
        if self._source and not self._source.has("video"):
            return sum(chunk.shape[1] for chunk in read_channels(self._source)) / SAMPLE_RATE
        return max((clip.end for clip in self.clips), default=0.0)

    @property
    def file(self) -> Path:
        return self._path

    @cached_property
    def recordings(self) -> list[Recording]:
        return [Recording(0.0, partial(read_channels, self._source))] if self._source else []

    def _stored(self, node: Node) -> bytes:
        raise InvalidInputError(
            f"an enricher asked for the payload of a node of type {node.type}, which it does not "
            "read; set its `reads`"
        )
