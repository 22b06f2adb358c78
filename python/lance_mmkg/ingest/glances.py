"""Small grey copies of the pictures around one moment of a video, for finding cuts."""

from bisect import bisect_left, bisect_right

import numpy as np

# One size for every picture, so that a change of size is not a cut or an error.
GLANCE_SIZE = (256, 144)


class Glances:
    """Those from some seconds before the present picture, up to the last one added."""

    def __init__(self, seconds_remembered: float) -> None:
        self._seconds_remembered = seconds_remembered
        self._times: list[float] = []
        self._greys: list[np.ndarray] = []
        self._now = 0

    def add(self, time: float, grey: np.ndarray) -> None:
        """Take the next picture."""
        self._times.append(time)
        self._greys.append(grey)

    def move_to(self, time: float) -> None:
        """Make the picture at this time the present one, and forget those long before it."""
        old = self._shown_at(time - self._seconds_remembered)
        del self._times[:old], self._greys[:old]
        self._now = bisect_left(self._times, time)

    def before(self, gap: float, seconds: float) -> list[np.ndarray]:
        """Latest first, those shown for `seconds` until `gap` ago. Two at least, if there are."""
        end = self._times[self._now] - gap
        last = bisect_left(self._times, end)
        return self._greys[max(min(self._shown_at(end - seconds), last - 2), 0) : last][::-1]

    def after(self, seconds: float) -> list[np.ndarray]:
        """The present one and those that follow it for `seconds`. Two at least, if there are."""
        end = bisect_right(self._times, self._times[self._now] + seconds)
        return self._greys[self._now : max(end, self._now + 2)]

    def has(self, seconds_before: float, seconds_after: float) -> bool:
        """Whether the video reaches this far on each side."""
        now = self._times[self._now]
        return self._times[0] <= now - seconds_before and self._times[-1] >= now + seconds_after

    def _shown_at(self, time: float) -> int:
        return max(bisect_right(self._times, time) - 1, 0)
