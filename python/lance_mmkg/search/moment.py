"""A search result."""

import math
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from lance_mmkg.notebook import Pictured


@dataclass(frozen=True)
class Moment(Pictured):
    """A stretch of one file in which something is shown or said. Times are in seconds."""

    video_id: str | None
    """The asset's id. None for a node that was appended without one."""
    video_name: str | None
    chunk_id: str
    """The node that matches best. For text on screen, it is the frame."""
    chunk_type: Literal["audio", "visual"]
    timestamp_start: float
    timestamp_end: float
    content: str
    """The transcript, the captions and text on screen, or a sound's name as in "[laughter]"."""
    score: float
    """From 0 to 1, on one scale for both chunk types. Above 0.5 is a likely match."""
    node_ids: tuple[str, ...]
    """The neighbouring hits that were merged, in time order."""
    clip_ids: tuple[str, ...]
    """The clips that the moment overlaps, in time order."""
    frame_id: str | None
    """The picture that shows it best. None in a sound file."""
    play_id: str
    """The node whose payload plays its start: a clip, or else the sound or the picture."""
    play_offset: float
    """Where in that payload the moment starts."""

    @property
    def link(self) -> str:
        """The file's name with the moment's times as a media fragment: `bikes.mp4#t=7.48,9.68`."""
        name = quote(self.video_name or self.chunk_id)
        return name + time_fragment(self.timestamp_start, self.timestamp_end)

    @property
    def place(self) -> str:
        """The file and the times, for reading: `bikes.mp4 0:07.5-0:09.7`."""
        name = self.video_name or self.chunk_id
        if not self.timestamp_end:
            return name
        times = dict.fromkeys(map(clock, (self.timestamp_start, self.timestamp_end)))
        return f"{name} {'-'.join(times)}"


def time_fragment(start: float, end: float = 0.0) -> str:
    """`#t=start,end`, rounded inward to milliseconds so that it shows no neighbouring shot."""
    # Times are stored in microseconds. Going back to those first drops a float's own error.
    start = math.ceil(round(start * 1e6) / 1000) / 1000
    end = math.floor(round(end * 1e6) / 1000) / 1000
    return f"#t={start},{end}" if end > start else f"#t={start}"


def clock(seconds: float) -> str:
    """A time as players show it, to a tenth of a second."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"
