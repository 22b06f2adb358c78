"""What an ingest reports, while it runs and when it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """How far into a file the ingest is."""

    name: str
    seconds: float
    """The share of the work that is done, as a time within the file."""
    duration: float | None
    """The length that the file's header states, if it states one."""

    @property
    def fraction(self) -> float | None:
        """The part done, from 0 to 1, where the length is known."""
        return min(self.seconds / self.duration, 1.0) if self.duration else None


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class IngestResult:
    """What became of one file."""

    name: str
    """The path as it was given, or the name given in its place."""
    status: Literal["added", "duplicate", "skipped", "failed"]
    """A duplicate's content is stored already. Skipped: not media, or a system's own folder."""
    asset_id: str | None = None
    duration: float = 0.0
    clips: int = 0
    frames: int = 0
    speech_segments: int = 0
    warnings: tuple[str, ...] = ()
    """What could not be kept, such as the end of a truncated file."""
    error: str | None = None
    """Why it failed, beginning with its name."""
    sounds: int = 0
    """The segments of laughter, applause or music."""
