"""Reading the text on screen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models.ocr import OCR_MODEL

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset, Node
    from lance_mmkg.enrichers.writer import AssetWriter


@dataclass
class _Showing:
    """A line, from the first frame that shows it."""

    frame: "Node"
    box: tuple[float, float, float, float]
    confidence: float
    text: str
    end: float


class ScreenText(Enricher):
    """A `ScreenText` for each line, which lasts for as long as its screen shows it."""

    name = "ocr"
    help = "Read the text on screen."
    reads = "frames"
    model = OCR_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        for line in _showings(asset):
            rows.add_region(
                line.frame, "SCREEN_TEXT", line.box, line.confidence, line.text, end=line.end
            )


def _showings(asset: "Asset") -> Iterator[_Showing]:
    from lance_mmkg.knowledge.screens import screens_in

    frames, showing = asset.frames, list[_Showing]()
    screens = screens_in(map(asset.payload, frames))
    for frame, following, screen in zip_longest(frames, frames[1:], screens):
        texts = {line.text for line in screen.lines}
        stays = [line for line in showing if line.text in texts]
        # On a new slide, a footer starts anew. Nodes without an asset share no timeline.
        if 2 * len(stays) < len(showing) or asset.id is None:
            stays = []
        earlier = defaultdict(list)
        for line in stays:
            earlier[line.text].append(line)
        now = [
            earlier[line.text].pop(0)
            if earlier[line.text]
            else _Showing(frame, screen.box(line), line.confidence, line.text, frame.start)
            for line in screen.lines
        ]
        for line in now:
            line.end = _shown_until(asset, frame, following)
        going_on = set(map(id, now))
        yield from (line for line in showing if id(line) not in going_on)
        showing = now
    yield from showing


def _shown_until(asset: "Asset", frame: "Node", following: "Node | None") -> float:
    """A frame stands for the time until the next frame or cut."""
    if asset.id is None:
        return frame.start
    clip = asset.nodes.get(frame.clip_id or "")
    ends = [node.start for node in [following] if node] + [node.end for node in [clip] if node]
    return max(min(ends, default=frame.start), frame.start)
