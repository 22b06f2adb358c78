"""The one family of exceptions that lance-mmkg raises for expected failures."""

from collections.abc import Iterator
from contextlib import contextmanager


class MmkgError(Exception):
    """An expected failure. The message names its cause."""


class QueryError(MmkgError, ValueError, RuntimeError):
    """A query was refused. lance-graph raises the two built-ins, so their handlers still work."""

    line: int | None = None
    column: int | None = None


class QueryLimitError(QueryError):
    """A query passed a limit on size, nesting, path length or memory."""


class QueryTimeoutError(QueryLimitError, TimeoutError):
    """A query ran past its time-out."""


class QueryCancelledError(QueryError):
    """A query's `cancel` event was set."""


class UnreadableFileError(QueryError):
    """A query could not read a data file of one of its tables."""


class InternalError(RuntimeError):
    """A fault in lance-mmkg itself. The message says where in its source, for the bug report."""

    @property
    def report(self) -> str:
        """What to tell a user."""
        return f"a fault in lance-mmkg, and not in your request; please report it: {self}"


class StoreError(MmkgError):
    """A graph could not be opened, read or written."""


class InvalidInputError(MmkgError, ValueError):
    """Rows or arguments were refused, and nothing was stored."""


class NotFoundError(MmkgError, LookupError):
    """No node, asset or version has the given id."""


class MediaError(MmkgError):
    """A media file or payload could not be decoded or encoded."""


class ModelError(MmkgError):
    """A model could not be loaded or reached, or does not fit the graph."""


class UnreadableQueryError(InvalidInputError, ModelError):
    """The graph's model knows only English, and cannot read the text."""


class MissingExtraError(MmkgError, ImportError):
    """An optional dependency is not installed."""


_TORCH_MODULES = ("open_clip", "timm", "torch", "torchvision", "transformers")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in _TORCH_MODULES:
            extra = "torch"
        remedy = f'in your lance-mmkg clone, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"{error.name} is not installed; {remedy}") from error
