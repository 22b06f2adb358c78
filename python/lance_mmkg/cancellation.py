"""Stopping work whose caller has gone, however deep in the library it has got."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lance_mmkg.errors import QueryCancelledError

_event: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


@contextmanager
def cancellable() -> Iterator[threading.Event]:
    """Gives an event that stops the work done in this context, and in copies of it."""
    event = threading.Event()
    token = _event.set(event)
    try:
        yield event
    finally:
        _event.reset(token)


def cancel_event() -> threading.Event | None:
    """The event of the enclosing `cancellable`, if there is one."""
    return _event.get()


def check_cancelled() -> None:
    """Raise `QueryCancelledError` if this work is no longer wanted."""
    event = _event.get()
    if event is not None and event.is_set():
        raise QueryCancelledError("the request was cancelled")
