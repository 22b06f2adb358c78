"""One asset's nodes and edges, handed to a transaction as they are made."""

from functools import partial
from itertools import pairwise
from typing import Any

from lance_mmkg.ingest.clips import Clip, Frame
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.vectors import FrameEmbedder, clip_vector
from lance_mmkg.knowledge.captions import Captioner, keyframe
from lance_mmkg.knowledge.entities import EntityLinks
from lance_mmkg.knowledge.nodes import Row, Span, media_node, sound_node, speech_edges
from lance_mmkg.knowledge.speech import Utterance
from lance_mmkg.knowledge.texts import add_text_vectors
from lance_mmkg.store import Transaction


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
        self._node = partial(media_node, asset_id, url)
        self._links = EntityLinks()
        self._last_frame: list[str] = []
        self.clips: list[Span] = []
        self.speech: list[Span] = []
        self.frame_count = 0
        self.captioner = Captioner()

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
        self.clips.append(Span(node["id"], clip.start, clip.end))

    def add_sound(self, sound: Utterance) -> None:
        """Add a segment of sound, with its transcript if it has one."""
        node = sound_node(self._asset_id, self._url, sound)
        if sound.text:
            self.speech.append(Span(node["id"], sound.start, sound.end))
            if self._options.entities:
                self._links.add_speech(node["id"], sound.text)
        self._append([node])

    def finish(self) -> None:
        """Add the edges that need the whole file."""
        self._transaction.append(temporal_edges=speech_edges(self.speech, self.clips) or None)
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
            keyframe(nodes)["text"] = self.captioner.caption(keyframe(jpegs))
        if self._options.entities:
            self._links.add_pictures([(node["id"], node["blob_data"]) for node in nodes], clip_id)
        self.frame_count += len(nodes)
        return nodes

    def _append(self, nodes: list[Row], edges: list[Row] | None = None) -> None:
        texts = {node["id"]: node["text"] for node in nodes if node["text"]}
        self._transaction.append(nodes, edges)
        add_text_vectors(self._transaction, texts, self._asset_id)


def _edge(source: str, target: str, edge_type: str) -> Row:
    return {"source_id": source, "target_id": target, "type": edge_type}


def _chain(ids: list[str], edge_type: str) -> list[Row]:
    return [_edge(source, target, edge_type) for source, target in pairwise(ids)]
