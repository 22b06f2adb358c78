"""One figure of progress for a file that is read several times."""

from collections.abc import Callable

from lance_mmkg.ingest.results import OnProgress, Progress


class Passes:
    """Gives each pass over a file an equal share of its length."""

    def __init__(self, name: str, duration: float | None, count: int, report: OnProgress) -> None:
        self._name, self._duration, self._count, self._report = name, duration, count, report
        self._begun = 0
        self._seconds = 0.0
        self.stay(0.0)

    def begin(self) -> Callable[[float], None]:
        """What the next pass calls with each time that it reaches."""
        done = self._begun
        self._begun += 1

        def reach(time: float) -> None:
            if self._duration and self._count > 1:
                time = (done * self._duration + min(time, self._duration)) / self._count
            self._seconds = max(self._seconds, time)
            self.stay(time)

        return reach

    def stay(self, _time: float) -> None:
        """Report again, so that work which is not counted can be cancelled."""
        self._report(Progress(self._name, self._seconds, self._duration))

    def finish(self, duration: float) -> None:
        """Report the end, unless a pass has."""
        if self._seconds < duration:
            self._seconds = duration
            self.stay(duration)
