"""The questions that every stack is asked, and their true answers."""

from functools import cached_property
from typing import Any

import numpy as np
from made_up_library import DIM, FRAMES, frame_id, rows, vectors

PAYLOAD_BYTES = 50_000
PEOPLE = 100
THRESHOLD = 0.6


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

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.concatenate([vectors(video) for video in self.videos])

    def targets(self, count: int) -> list[int]:
        """Frames that each have five before them."""
        random = np.random.default_rng(5)
        videos = random.integers(len(self.videos), size=count)
        return (videos * FRAMES + random.integers(5, FRAMES, size=count)).tolist()

    def near(self, frame: int) -> np.ndarray:
        """A vector like a frame's, as a picture of the same moment would have."""
        noise = np.random.default_rng([6, frame]).standard_normal(DIM, np.float32)
        vector = vectors(frame // FRAMES)[frame % FRAMES] + 0.02 * noise
        return vector / np.linalg.norm(vector)

    def far(self, frame: int) -> np.ndarray:
        """A vector only faintly like a frame's, as the text that describes it would be."""
        noise = np.random.default_rng([7, frame]).standard_normal(DIM, np.float32)
        vector = 0.15 * self.near(frame) + noise / np.linalg.norm(noise)
        return vector / np.linalg.norm(vector)

    def five_before(self, frame: int) -> list[str]:
        return sorted(self.id(other) for other in range(frame - 5, frame))

    def shown_like(self, frame: int, vector: np.ndarray) -> list[str]:
        shown = [
            other for other in range(self.frames) if other // 10 % PEOPLE == frame // 10 % PEOPLE
        ]
        return sorted(self.id(other) for other in shown if self.matrix[other] @ vector > THRESHOLD)
