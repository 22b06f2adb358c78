"""The choices that shape what an ingest stores."""

from dataclasses import dataclass

from lance_mmkg.enrichers import Enricher
from lance_mmkg.errors import InvalidInputError

MAX_FRAMES_PER_SECOND = 60
MAX_CLIP_SECONDS = 300


@dataclass(frozen=True)
class Options:
    """See `MediaIngestor` for their meanings."""

    frames_per_second: float
    max_clip_seconds: float
    enrichers: tuple[Enricher, ...]

    def __post_init__(self) -> None:
        check_sampling(self.frames_per_second, self.max_clip_seconds)

    @property
    def keeps_channels(self) -> bool:
        """What is not transcribed now must be there for `enrich`, and a mix may drown it."""
        return all(enricher.name != "speech" for enricher in self.enrichers)


def check_sampling(frames_per_second: float, max_clip_seconds: float) -> None:
    """Refuse a frame rate or a clip length that is out of range."""
    if not 0 < frames_per_second <= MAX_FRAMES_PER_SECOND:
        raise InvalidInputError(
            f"frames per second must be above 0 and at most {MAX_FRAMES_PER_SECOND}, "
            f"not {frames_per_second}"
        )
    if not 1 <= max_clip_seconds <= MAX_CLIP_SECONDS:
        raise InvalidInputError(
            f"the longest clip must be from 1 to {MAX_CLIP_SECONDS} seconds, not {max_clip_seconds}"
        )
