"""The nodes and edges that hold a file's own pictures and sound."""

from functools import partial
from itertools import pairwise
from typing import Any

from lance_mmkg.enrichers.asset import Asset
from lance_mmkg.enrichers.nodes import Row, media_node, temporal_edge
from lance_mmkg.enrichers.writer import AssetWriter
from lance_mmkg.ingest.clips import Clip, Frame
from lance_mmkg.ingest.vectors import FrameEmbedder, clip_vector


class MediaRows:
    """Takes a file's parts in time order, and hands their rows to a writer."""

    def __init__(self, asset: Asset, writer: AssetWriter, embedder: Any) -> None:
        self._writer = writer
        self._embedder = FrameEmbedder(embedder)
        self._node = partial(media_node, asset.id, asset.url)
        self._last_clip: list[str] = []
        self._last_frame: list[str] = []

    def add_photo(self, photo: Frame) -> None:
        """Add a frame that belongs to no clip."""
        self._writer.add_nodes(self._frame_nodes([photo]))

    def add_clip(self, clip: Clip) -> None:
        """Add a clip, its frames, and the edges that continue from the last clip."""
        node = self._node("VIDEO_CLIP", clip.start, clip.end, clip.mp4, "h264", clip.size)
        frames = self._frame_nodes(clip.frames)
        node["embedding"] = clip_vector([frame["embedding"] for frame in frames])
        frame_ids = [frame["id"] for frame in frames]
        edges = [
            *_chain([*self._last_clip, node["id"]], "NEXT_SCENE"),
            *_chain(self._last_frame + frame_ids, "NEXT_FRAME"),
            *(temporal_edge(frame_id, node["id"], "PART_OF") for frame_id in frame_ids),
        ]
        self._writer.add_nodes([node, *frames], edges, node["id"])
        self._last_clip, self._last_frame = [node["id"]], frame_ids[-1:]

    def add_interlude(self, start: float, end: float, wav: bytes) -> None:
        """Add a segment of sound that has no text."""
        self._writer.add_nodes([self._node("AUDIO_SEGMENT", start, end, wav, "pcm_s16le")])

    def _frame_nodes(self, frames: list[Frame]) -> list[Row]:
        jpegs = [frame.jpeg for frame in frames]
        vectors = self._embedder.embed(jpegs, [frame.thumbnail for frame in frames])
        return [
            self._node("IMAGE", frame.time, frame.time, frame.jpeg, "jpeg", frame.size)
            | {"embedding": vector}
            for frame, vector in zip(frames, vectors, strict=True)
        ]


def _chain(ids: list[str], edge_type: str) -> list[Row]:
    return [temporal_edge(source, target, edge_type) for source, target in pairwise(ids)]
