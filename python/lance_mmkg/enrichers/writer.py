"""Where ingest and the enrichers put one asset's rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from lance_mmkg.enrichers.asset import Asset, Node
from lance_mmkg.enrichers.nodes import Row, media_node, region_node, temporal_edge
from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.knowledge.entities import EntityLinks, clean_name
from lance_mmkg.knowledge.texts import add_text_vectors
from lance_mmkg.media.sound import encode_wav
from lance_mmkg.people.splitting import Splitting
from lance_mmkg.query.media_types import REGION_TYPES
from lance_mmkg.store import Transaction
from lance_mmkg.store.staged import Step

_NODE_TYPES = {"frames": "IMAGE", "clips": "VIDEO_CLIP", "speech": "AUDIO_SEGMENT"}
_TEXTS_AT_ONCE = 1024
_SPOOLED_BYTES_AT_ONCE = 8 << 20


class AssetWriter:
    """Hands an asset's rows to its transaction, and shows them to the enrichers that follow."""

    def __init__(
        self, asset: Asset, transaction: Transaction, enrichers: Collection[Enricher]
    ) -> None:
        self.transaction = transaction
        """For rows that the methods here do not cover."""
        self.enricher: Enricher | None = None
        """The enricher that is running."""
        self.warnings: list[str] = []
        self.segments: list[Node] = []
        """The audio segments that enrichers have added."""
        self.described: dict[str, str] = {}
        """By id, the texts that enrichers have given to nodes."""
        self.to_embed: dict[str, str] = {}
        """By id, the texts that need a sentence vector."""
        self.own_channel: set[str] = set()
        """The segments whose WAV is one channel, and not all the sound of their time."""
        self.steps: list[Step] = []
        """What is worked out at the commit, once the rows are in."""
        self._asset = asset
        self._replaced: dict[str, dict[str, str]] = {}
        self._links = EntityLinks()
        self._regions: list[tuple[Row, str]] = []
        # A transaction's rows cannot be read back, so those that will be read wait outside it.
        self._spooled_types = {_NODE_TYPES.get(enricher.reads) for enricher in enrichers}

    @property
    def utterances(self) -> int:
        """How many of the added segments have text."""
        return sum(bool(segment.text) for segment in self.segments)

    @property
    def regions(self) -> int:
        """How many regions have been added."""
        return len(self._regions)

    def add_segment(
        self, start: float, end: float, text: str | None = None, *, wav: bytes | None = None
    ) -> Node:
        """Add an `AudioSegment` in the clips of its time. Its WAV is by default their sound."""
        if not 0 <= start < end < float("inf"):
            raise InvalidInputError(f"a segment cannot run from {start} s to {end} s")
        asset, text = self._asset, text or None
        wav = wav or encode_wav(asset.sound(start, end))
        place = asset.id, asset.url, "AUDIO_SEGMENT", float(start), float(end)
        row = media_node(*place, wav, "pcm_s16le", text=text, maker=self._origin)
        if row["id"] not in asset.nodes:
            self.add_nodes([row])
            self.segments.append(asset.nodes[row["id"]])
        return asset.nodes[row["id"]]

    def add_region(
        self,
        frame: Node,
        type: str,
        box: Sequence[float],
        confidence: float,
        text: str | None = None,
        *,
        end: float | None = None,
    ) -> Node:
        """Add a `FACE`, `DETECTION` or `SCREEN_TEXT` to a frame, at its time or until `end`.

        `box` is x, y, width and height, as fractions of the frame. It is cut to the frame's edges.
        """
        if (type := type.upper()) not in REGION_TYPES:
            raise InvalidInputError(f"a region is one of {', '.join(REGION_TYPES)}, not {type!r}")
        times = frame.start, frame.start if end is None else end
        row = region_node(frame.id, self._asset.id, type, times, box, confidence, text)
        if row["id"] not in self._asset.nodes:
            self._regions.append((row, frame.id))
            self._asset.nodes[row["id"]] = Node(row["id"], type, *times, text, 0)
            if text:
                self.to_embed[row["id"]] = text
        return self._asset.nodes[row["id"]]

    def replace(self, segment: Node, parts: Sequence[Node]) -> None:
        """Let new speech segments take the place of one, and its stored edges and columns."""
        del self._asset.nodes[segment.id]
        self.to_embed.pop(segment.id, None)
        if segment.id in self.own_channel:
            self.own_channel.update(part.id for part in parts)
        if segment.id in self._asset.spool:
            self._asset.spool.remove(segment.id)
            self.segments.remove(segment)
        else:
            self._replaced[segment.id] = {part.id: part.text or "" for part in parts}

    def set_text(self, node: Node, text: str) -> None:
        """Give a node its text, which search then finds."""
        node.text = self.described[node.id] = self.to_embed[node.id] = text

    def link(
        self, node: Node, edge: str, entity_type: str, name: str, confidence: float = 1.0
    ) -> None:
        """Add an edge from a node, and from a frame's clip, to the entity of a type and name."""
        target = self._links.add_entity(entity_type.upper(), clean_name(name))
        for source in filter(None, (node.id, node.clip_id if node.type == "IMAGE" else None)):
            self._links.add_edge(source, target, edge, confidence, self._origin)
        node.origins.add(self._origin)

    def warn(self, message: str) -> None:
        """Tell the user what was left undone. The enricher then does not count as having run."""
        self.warnings.append(message)

    def add_nodes(
        self, rows: Sequence[Row], edges: list[Row] | None = None, clip_id: str | None = None
    ) -> None:
        """Add rows of `MediaNodes` and `TemporalEdges`. Frames among them lie in `clip_id`."""
        for row in rows:
            times, size = (row["start_time"], row["end_time"]), len(row["blob_data"])
            node = Node(row["id"], row["type"], *times, row["text"], size)
            node.clip_id = clip_id if node.type == "IMAGE" else None
            self._asset.nodes[node.id] = node
            if node.text:
                self.to_embed[node.id] = node.text
            if node.type in self._spooled_types:
                self._asset.spool.add(row)
        now = [row for row in rows if row["type"] not in self._spooled_types]
        self.transaction.append(now or None, edges)

    def finish(self) -> None:
        """Write what had to wait for all the enrichers."""
        asset, transaction = self._asset, self.transaction
        for rows in _batched(iter(asset.spool)):
            transaction.append([row | {"text": asset.nodes[row["id"]].text} for row in rows])
        transaction.append(
            [row for row, _ in self._regions] or None,
            [temporal_edge(row["id"], frame, "PART_OF") for row, frame in self._regions] or None,
        )
        transaction.set_text({k: v for k, v in self.described.items() if k not in asset.spool})
        transaction.append(temporal_edges=_clip_edges(self.segments, asset.clips) or None)
        transaction.link(*self._links.tables())
        texts = iter(self.to_embed.items())
        while transaction.text_model and (some := dict(islice(texts, _TEXTS_AT_ONCE))):
            add_text_vectors(transaction, some, asset.id)
        if self._replaced:
            transaction._add(Splitting(self._replaced))
        for step in self.steps:
            transaction._add(step)

    @property
    def _origin(self) -> str:
        assert self.enricher
        return self.enricher.model or self.enricher.name


def _batched(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(row["blob_data"])) >= _SPOOLED_BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _clip_edges(segments: Sequence[Node], clips: Sequence[Node]) -> list[Row]:
    """`PART_OF` each clip that a segment overlaps, or the last if the sound outlasts them."""
    starts, ends = [clip.start for clip in clips], [clip.end for clip in clips]
    edges = []
    for segment in segments:
        first = min(bisect_right(ends, segment.start), len(clips) - 1)
        for clip in clips[first : bisect_left(starts, segment.end)]:
            edges.append(temporal_edge(segment.id, clip.id, "PART_OF"))
    return edges
