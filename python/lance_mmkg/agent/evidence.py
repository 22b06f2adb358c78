"""A stretch of a file as the model is told and shown it: who is there, and what is said."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from lance_mmkg.search import Moment
from lance_mmkg.search.excerpt import Excerpt
from lance_mmkg.search.moment import clock
from lance_mmkg.search.relevance import LIKELY
from lance_mmkg.search.screens import screen_text, shown_during
from lance_mmkg.search.timeline import CLIP, FRAME, SPEECH, Node, text_of
from lance_mmkg.store import GraphStore

T = TypeVar("T")

# A clip, and so the time that one frame stands for, may begin this long before a stretch.
_MARGIN_SECONDS = 30
_LINKS = "MATCH (n)-[r]->(e:Entity) RETURN DISTINCT n.id, type(r) AS edge, e.name, e.type"


class Picture(NamedTuple):
    """A frame for the model to look at."""

    id: str
    time: float
    rank: float
    """Where there is no room for all, the lowest are shown. The best of a moment are below 1."""


class Line(NamedTuple):
    """A sentence with its speaker if that is known, or a sound such as "(laughter)"."""

    node: Node
    speaker: str
    text: str

    def __str__(self) -> str:
        speaker = self.speaker and f" {self.speaker}:"
        return f"({clock(self.node.start)}){speaker} {self.text}"


@dataclass(frozen=True)
class Evidence:
    """A source, and what the model is told and shown of it."""

    moment: Moment
    text: str
    pictures: Sequence[Picture]
    node_ids: Sequence[str]
    """The nodes that all of this comes from."""
    relation: str = ""
    is_background: bool = False
    """Whether it only takes up the room that the rest leaves."""

    def demoted(self) -> "Evidence":
        """The same, with pictures that give way to the best of other evidence."""
        return replace(self, pictures=[p._replace(rank=p.rank + 1) for p in self.pictures])

    def describe(self) -> str:
        """One line that says where it is and what it holds."""
        return one_line(f"{self.moment.place}{self.relation}. {self.text}")


class Footage(Excerpt):
    """Some or all of a file, with the entities that are linked to it."""

    def __init__(
        self, graph: GraphStore, asset_id: str | None, start: float = 0, end: float = float("inf")
    ) -> None:
        super().__init__(graph, asset_id, start - _MARGIN_SECONDS, end + _MARGIN_SECONDS)
        self._names: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._screen_text = screen_text(graph.query, asset_id, start, end)
        for row in self.query(f"{_LINKS} ORDER BY e.name"):
            role = "SOUND" if row["e.type"] == "SOUND" else row["edge"]
            if role != "MENTIONED":
                role = role if role in ("SOUND", "SPOKEN_BY") else "LINKED"
                self._names[row["n.id"], role].append(row["e.name"])

    def lines(self, start: float, end: float) -> list[Line]:
        """What is said or heard in a span."""
        lines = []
        for node in self.during(SPEECH, start, end):
            sounds = [f"({sound})" for sound in self._named([node], "SOUND")]
            if text := one_line(" ".join([node.text, *sounds])):
                lines.append(Line(node, ", ".join(self._named([node], "SPOKEN_BY")), text))
        return lines

    def frames(self, start: float, end: float) -> list[Node]:
        """The frames of a span and its ends, or else the one that stands for it."""
        frames = [frame for frame in self.of_type(FRAME) if frame.start <= end]
        within = [frame for frame in frames if frame.start >= start]
        return within or (frames[-1:] if self.during(CLIP, start, end) else [])

    def source(self, run: Sequence[Node], score: float = LIKELY) -> Moment:
        """The moment of some frames or sentences that no search has ranked."""
        return self.moment(run, run[len(run) // 2], score)

    def evidence(
        self, moment: Moment, pictures: Sequence[Picture], lines: Sequence[Line] | None = None
    ) -> Evidence:
        """A moment, with all that is known of its time. `lines` replaces what is said in it."""
        span = moment.timestamp_start, moment.timestamp_end
        lines = self.lines(*span) if lines is None else lines
        frames, clips = self.frames(*span), self.during(CLIP, *span)
        # A scene's caption is on just one of its frames.
        captioned = [*frames, *self.scenery(*span)]
        # A clip has the links of all its frames, also of those outside this span.
        of_frames = self._named(captioned[len(frames) + len(clips) :], "LINKED")
        of_clips = [name for name in self._named(clips, "LINKED") if name not in of_frames]
        linked = self._named([*frames, *self.during(SPEECH, *span)], "LINKED") + of_clips
        matched = moment.content if moment.chunk_type == "visual" else ""
        seen = f"{matched} {text_of([node for node in captioned if node.text not in matched])}"
        written = shown_during(self._screen_text, *span)
        parts = {
            "Tagged": ", ".join(dict.fromkeys(linked)),
            "Seen": seen.strip(),
            "On screen": text_of([line for line in written if line.text not in matched]),
            "Said": " ".join(map(str, lines)),
        }
        text = " ".join(f"{label}: {part}" for label, part in parts.items() if part)
        nodes = [*captioned, *written, *(line.node for line in lines)]
        return Evidence(moment, text, pictures, [*moment.node_ids, *(node.id for node in nodes)])

    def _named(self, nodes: Iterable[Node], role: str) -> list[str]:
        names = (name for node in nodes for name in self._names.get((node.id, role), ()))
        return list(dict.fromkeys(names))


def ranked(frames: Iterable[Node], first: float, step: float = 1) -> list[Picture]:
    """Frames as pictures, each wanted less than the one before."""
    return [Picture(frame.id, frame.start, first + n * step) for n, frame in enumerate(frames)]


def spread(items: Sequence[T]) -> list[T]:
    """The items in such an order that any first few come from all over."""
    order, stretches = [], deque([(0, len(items))])
    while stretches:
        start, end = stretches.popleft()
        if start < end:
            middle = (start + end) // 2
            order.append(items[middle])
            stretches += [(start, middle), (middle + 1, end)]
    return order


def in_parts(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """The items in at most `count` runs of about one length."""
    count = min(count, len(items))
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def one_line(text: str) -> str:
    """Stored text must not pass for a line of the prompt."""
    return " ".join(text.split())
