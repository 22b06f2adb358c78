"""One side's turn at a question."""

import time
from collections.abc import Callable

# One side's idle threads would slow the other.
PAUSE_SECONDS = 0.1
TURN_SECONDS = 0.15


def take_turn(answer: Callable[[], object]) -> list[float]:
    """The seconds that each of some calls takes."""
    time.sleep(PAUSE_SECONDS)
    seconds: list[float] = []
    while sum(seconds) < TURN_SECONDS:
        started = time.perf_counter()
        answer()
        seconds.append(time.perf_counter() - started)
    return seconds
