"""Run one stage of a pipeline ahead of the next."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def prefetched(items: Iterator[T], depth: int) -> Iterator[Iterator[T]]:
    """The same items, made on another thread and at most `depth` ahead of their use."""
    worker = ThreadPoolExecutor(1, thread_name_prefix="mmkg-decode")
    pending = deque(worker.submit(next, items, None) for _ in range(depth))

    def take() -> T | None:
        pending.append(worker.submit(next, items, None))
        return pending.popleft().result()

    try:
        yield iter(take, None)
    finally:
        worker.shutdown(cancel_futures=True)
