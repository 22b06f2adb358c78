"""An asset as enrichers see it, whether it is being ingested or is stored."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lance_mmkg.enrichers.nodes import Spool
from lance_mmkg.media.sound import SAMPLE_RATE
from lance_mmkg.media.tape import Tape
from lance_mmkg.models.whisper import Word


@dataclass(eq=False)
class Node:
    """A media node without its payload. Times are in seconds."""

    id: str
    type: str
    start: float
    end: float
    text: str | None
    size: int
    """Of its payload, in bytes."""
    clip_id: str | None = None
    origins: set[str] = field(default_factory=set)
    """The `origin` of each of its edges to an entity."""
    words: Sequence[Word] = ()
    """Those of a segment that has just been transcribed. They are not stored."""


class Recording(NamedTuple):
    """Sound with no long gap."""

    start: float
    read: Callable[[], Iterator[np.ndarray]]
    """Gives its 16 kHz channels from the beginning, in chunks."""


class Asset(ABC):
    """One file's nodes, payloads and sound. Nodes appended without an asset share the id None."""

    def __init__(self, id: str | None, url: str | None, nodes: list[Node]) -> None:
        self.id = id
        self.url = url
        self.nodes = {node.id: node for node in nodes}
        self.spool = Spool()
        """New rows that an enricher has yet to read."""
        self.on_progress: Callable[[float], None] = lambda _: None
        """Told of the time of whatever is read."""
        self._tape: tuple[float, Tape] | None = None

    @property
    def frames(self) -> list[Node]:
        """Its frames, or its photo, in time order."""
        return [node for node in self._of_type("IMAGE") if node.size]

    @property
    def clips(self) -> list[Node]:
        """Its clips, in time order."""
        return [node for node in self._of_type("VIDEO_CLIP") if node.size]

    @property
    def speech(self) -> list[Node]:
        """Its audio segments that have text, in time order."""
        return [node for node in self._of_type("AUDIO_SEGMENT") if node.text]

    @property
    def scenes(self) -> list[list[Node]]:
        """The frames of each clip. A photo is a scene by itself."""
        scenes = defaultdict(list)
        for frame in self.frames:
            scenes[frame.clip_id or frame.id].append(frame)
        return list(scenes.values())

    @property
    @abstractmethod
    def duration(self) -> float:
        """Where it ends, in seconds."""

    @property
    @abstractmethod
    def file(self) -> Path | None:
        """The original, if it can still be read."""

    @property
    @abstractmethod
    def recordings(self) -> list[Recording]:
        """Its sound, in order. A photo has none, and a silent video has an empty one."""

    def payload(self, node: Node) -> bytes:
        """The JPEG, MP4 or WAV of one of the nodes that the enricher `reads`."""
        self.on_progress(node.start)
        return self.spool.get(node.id)["blob_data"] if node.id in self.spool else self._stored(node)

    def channels(self) -> Iterator[tuple[float, Iterator[np.ndarray]]]:
        """The start of each stretch of its sound, and that sound's 16 kHz channels in chunks."""
        for recording in self.recordings:
            yield recording.start, self._reported(recording)

    def sound(self, start: float, end: float) -> np.ndarray:
        """The 16 kHz mono samples between two times. Spans cost least in the order of time."""
        self.on_progress(start)
        earlier = [recording for recording in self.recordings if recording.start <= start]
        offset, read = earlier[-1] if earlier else (start, tuple)
        if not (self._tape and self._tape[0] == offset and self._tape[1].holds(start - offset)):
            self._tape = offset, Tape(read())
        return self._tape[1].cut(start - offset, end - offset)

    @abstractmethod
    def _stored(self, node: Node) -> bytes:
        """A payload that is not in the spool."""

    def _of_type(self, node_type: str) -> list[Node]:
        nodes = (node for node in self.nodes.values() if node.type == node_type)
        return sorted(nodes, key=lambda node: (node.start, node.id))

    def _reported(self, recording: Recording) -> Iterator[np.ndarray]:
        time = recording.start
        for chunk in recording.read():
            self.on_progress(time)
            time += chunk.shape[1] / SAMPLE_RATE
            yield chunk
