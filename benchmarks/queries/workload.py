"""The questions that every stack is asked, and their true answers."""

from functools import cached_property
from typing import Any

import numpy as np
from made_up_library import FRAMES, frame_id, payload, picture_like, rows, text_like, vectors

PAYLOAD_BYTES = 50_000
PEOPLE = 100
THRESHOLD = 0.85


class Workload:
    """A library of made-up videos. Frame `n` is second `n % FRAMES` of video `n // FRAMES`."""

    def __init__(self, frames: int, payload_bytes: int = PAYLOAD_BYTES) -> None:
        self.frames = frames
        self.videos = range(frames // FRAMES)
        self.payload_bytes = payload_bytes

    def video(self, number: int) -> dict[str, Any]:
        """The arguments of `append` for one video, in which people come and go."""
        added = rows(number, self.payload_bytes)
        added["semantic_edges"] = {
            "source_id": added["media"]["id"],
            "target_id": [self.person(number * FRAMES + second) for second in range(FRAMES)],
            "type": ["APPEARS_IN"] * FRAMES,
        }
        return added

    @staticmethod
    def person(frame: int) -> str:
        return f"person-{frame // 10 % PEOPLE}"

    @staticmethod
    def id(frame: int) -> str:
        return frame_id(*divmod(frame, FRAMES))

    def payload_of(self, frame: str) -> bytes:
        return payload(frame, self.payload_bytes)

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.concatenate([vectors(video) for video in self.videos])

    def targets(self, count: int) -> list[int]:
        """Frames that each have five before them."""
        random = np.random.default_rng(5)
        videos = random.integers(len(self.videos), size=count)
        return (videos * FRAMES + random.integers(5, FRAMES, size=count)).tolist()

    def near(self, frame: int) -> np.ndarray:
        """The vector of a picture of the same moment."""
        random = np.random.default_rng([6, frame])
        return picture_like(vectors(frame // FRAMES), frame % FRAMES, random)

    def far(self, frame: int) -> np.ndarray:
        """The vector of a text that describes a frame."""
        random = np.random.default_rng([7, frame])
        return text_like(vectors(frame // FRAMES), frame % FRAMES, random)

    def five_before(self, frame: int) -> list[str]:
        return sorted(self.id(other) for other in range(frame - 5, frame))

    def shown_like(self, frame: int, vector: np.ndarray) -> list[str]:
        shown = [
            other for other in range(self.frames) if other // 10 % PEOPLE == frame // 10 % PEOPLE
        ]
        return sorted(self.id(other) for other in shown if self.matrix[other] @ vector > THRESHOLD)
