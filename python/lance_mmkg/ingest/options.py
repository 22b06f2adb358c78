"""The choices that shape what an ingest stores."""

from dataclasses import dataclass

from lance_mmkg.errors import InvalidInputError

MAX_FRAMES_PER_SECOND = 60
MAX_CLIP_SECONDS = 300


@dataclass(frozen=True)
class Options:
    """See `MediaIngestor` for their meanings."""

    frames_per_second: float
    max_clip_seconds: float
    speech: bool
    speech_model: str
    captions: bool
    entities: bool

    def __post_init__(self) -> None:
        if not 0 < self.frames_per_second <= MAX_FRAMES_PER_SECOND:
            raise InvalidInputError(
                f"frames per second must be above 0 and at most {MAX_FRAMES_PER_SECOND}, "
                f"not {self.frames_per_second}"
            )
        if not 1 <= self.max_clip_seconds <= MAX_CLIP_SECONDS:
            raise InvalidInputError(
                f"the longest clip must be from 1 to {MAX_CLIP_SECONDS} seconds, "
                f"not {self.max_clip_seconds}"
            )
