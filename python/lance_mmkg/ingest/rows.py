"""One asset's nodes and edges, handed to a transaction as they are made."""

import uuid
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any, NamedTuple

from lance_mmkg.ingest.clips import Clip, Frame
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.vectors import FrameEmbedder, clip_vector
from lance_mmkg.knowledge.captions import caption, keyframe
from lance_mmkg.knowledge.entities import EntityLinks
from lance_mmkg.knowledge.speech import Utterance
from lance_mmkg.knowledge.texts import text_rows
from lance_mmkg.models import chat_model
from lance_mmkg.store import Transaction

Row = dict[str, Any]


class _Span(NamedTuple):
    id: str
    start: float
    end: float


class AssetRows:
    """Takes a file's parts in time order. It keeps their ids and times, and no payload."""

    def __init__(
        self, transaction: Transaction, embedder: Any, options: Options, asset_id: str, url: str
    ) -> None:
        self._transaction = transaction
        self._embedder = FrameEmbedder(embedder)
        self._options = options
        self._asset_id = asset_id
        self._url = url
        self._links = EntityLinks()
        self._last_frame: list[str] = []
        self.clips: list[_Span] = []
        self.speech: list[_Span] = []
        self.frame_count = 0

    def add_photo(self, photo: Frame) -> None:
        """Add a frame that belongs to no clip."""
        self._append(self._frame_nodes([photo], None))

    def add_clip(self, clip: Clip) -> None:
        """Add a clip, its frames, and the edges that continue from the last clip."""
        node = self._node("VIDEO_CLIP", clip.start, clip.end, clip.mp4, "h264", clip.size)
        frames = self._frame_nodes(clip.frames, node["id"])
        node["embedding"] = clip_vector([frame["embedding"] for frame in frames])
        frame_ids = [frame["id"] for frame in frames]
        edges = [
            *_chain([span.id for span in self.clips[-1:]] + [node["id"]], "NEXT_SCENE"),
            *_chain(self._last_frame + frame_ids, "NEXT_FRAME"),
            *(_edge(frame_id, node["id"], "PART_OF") for frame_id in frame_ids),
        ]
        self._append([node, *frames], edges)
        self._last_frame = frame_ids[-1:]
        self.clips.append(_Span(node["id"], clip.start, clip.end))

    def add_sound(self, sound: Utterance) -> None:
        """Add a segment of sound, with its transcript if it has one."""
        node = self._node("AUDIO_SEGMENT", sound.start, sound.end, sound.wav, "pcm_s16le")
        if sound.text:
            node["text"] = sound.text
            self.speech.append(_Span(node["id"], sound.start, sound.end))
            if self._options.entities:
                self._links.add_speech(node["id"], sound.text)
        self._append([node])

    def finish(self) -> None:
        """Add the edges that need the whole file."""
        starts, ends = [clip.start for clip in self.clips], [clip.end for clip in self.clips]
        edges = [
            _edge(speech.id, clip.id, "PART_OF")
            for speech in self.speech
            for clip in self.clips[
                min(bisect_right(ends, speech.start), len(ends) - 1) : bisect_left(
                    starts, speech.end
                )
            ]
        ]
        self._transaction.append(temporal_edges=edges or None)
        self._transaction.link(*self._links.tables())

    def _frame_nodes(self, frames: list[Frame], clip_id: str | None) -> list[Row]:
        jpegs = [frame.jpeg for frame in frames]
        vectors = self._embedder.embed(jpegs, [frame.thumbnail for frame in frames])
        nodes = [
            self._node("IMAGE", frame.time, frame.time, frame.jpeg, "jpeg", frame.size)
            | {"embedding": vector}
            for frame, vector in zip(frames, vectors, strict=True)
        ]
        if self._options.captions:
            keyframe(nodes)["text"] = caption(keyframe(jpegs), chat_model())
        if self._options.entities:
            self._links.add_pictures([(node["id"], node["blob_data"]) for node in nodes], clip_id)
        self.frame_count += len(nodes)
        return nodes

    def _node(
        self,
        node_type: str,
        start: float,
        end: float,
        payload: bytes,
        codec: str,
        size: tuple[int, int] | None = None,
    ) -> Row:
        # The same part of the same content has the same id, whoever ingests it.
        node_id = uuid.uuid5(uuid.UUID(self._asset_id), f"{node_type} {start} {end}")
        resolution = "{}x{}".format(*size) if size else None
        return {
            "id": str(node_id),
            "type": node_type,
            "blob_data": payload,
            "embedding": None,
            "start_time": start,
            "end_time": end,
            "metadata": {"resolution": resolution, "codec": codec, "source_url": self._url},
            "asset_id": self._asset_id,
            "text": None,
        }

    def _append(self, nodes: list[Row], edges: list[Row] | None = None) -> None:
        texts = {node["id"]: node["text"] for node in nodes if node["text"]}
        vectors = text_rows(list(texts), list(texts.values()), self._asset_id) if texts else None
        self._transaction.append(nodes, edges, text_vectors=vectors)


def _edge(source: str, target: str, edge_type: str) -> Row:
    return {"source_id": source, "target_id": target, "type": edge_type}


def _chain(ids: list[str], edge_type: str) -> list[Row]:
    return [_edge(source, target, edge_type) for source, target in pairwise(ids)]
