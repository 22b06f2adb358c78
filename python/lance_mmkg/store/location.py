"""Where a graph lives, and what differs between a local folder and an object store."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from urllib.parse import unquote, urlsplit

import lance
from lance.file import LanceFileSession

from lance_mmkg.errors import InvalidInputError, MmkgError, StoreError
from lance_mmkg.query.budget import resident_budget

Uri = str | os.PathLike[str]

_RUST_SOURCE_POSITION = re.compile(r",? (location: )?\S+\.rs:\d+:\d+")


def plain_message(error: Exception) -> str:
    """A Lance error without the positions in its source code."""
    return _RUST_SOURCE_POSITION.sub("", str(error))


class Location:
    """A graph's folder. Locks and flushes do nothing in an object store, which has neither."""

    def __init__(self, uri: Uri, storage_options: Mapping[str, str] | None) -> None:
        address = os.fspath(uri)
        if not address:
            raise InvalidInputError("the graph's address is empty")
        if address.startswith("file://"):
            address = unquote(urlsplit(address).path)
        self.folder = None if "://" in address else Path(address).expanduser().resolve()
        self.uri = str(self.folder or address.rstrip("/"))
        self.storage_options = _completed(storage_options) if storage_options else None
        # Lance would otherwise keep up to 1 GiB of manifests and 6 GiB of the approximate index.
        self._session = lance.Session(
            metadata_cache_size_bytes=32 << 20, index_cache_size_bytes=resident_budget()
        )

    def table_uri(self, name: str) -> str:
        return f"{self.uri}/{name}.lance"

    def open(self, name: str, version: int | None = None) -> lance.LanceDataset:
        """Open a table at a version, or at its head."""
        return lance.dataset(
            self.table_uri(name),
            version=version,
            storage_options=self.storage_options,
            session=self._session,
        )

    def find(self, name: str, version: int | None = None) -> lance.LanceDataset | None:
        """As `open`, but None if the table or version does not exist."""
        try:
            return self.open(name, version)
        except (ValueError, OSError) as error:
            # Lance has no exception class for this.
            if "not found" not in str(error):
                raise
            return None

    def files(self, name: str) -> LanceFileSession:
        """The files of a table, by their paths inside it."""
        return LanceFileSession(self.table_uri(name), self.storage_options)

    @contextmanager
    def errors(self, action: str) -> Iterator[None]:
        """Report a failure of Lance or the disk as a `StoreError`."""
        try:
            yield
        except MmkgError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            cause = plain_message(error)
            raise StoreError(f"cannot {action} the graph at {self.uri}: {cause}") from error

    def flush(self, name: str, paths: Iterable[str]) -> None:
        """Make a table's files outlast a power cut. Lance leaves them in the page cache."""
        if self.folder is None:
            return
        files = {Path(self.table_uri(name), path) for path in paths}
        for path in [*files, *{file.parent for file in files}]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def flush_manifest(self, name: str, version: int) -> None:
        self.flush(name, [f"_versions/{2**64 - 1 - version:020}.manifest"])

    def committing(self) -> AbstractContextManager[bool]:
        """Queue behind other commits. Commits are safe without it; it only saves retries."""
        return self._lock("commit", fcntl.LOCK_EX)

    def maintaining(self) -> AbstractContextManager[bool]:
        """Queue behind another `compact` or `index`, which could retire the files being read."""
        return self._lock("maintenance", fcntl.LOCK_EX)

    def staging(self) -> AbstractContextManager[bool]:
        """Say that files which no version lists yet are still wanted."""
        return self._lock("staging", fcntl.LOCK_SH)

    def excluding_stagers(self) -> AbstractContextManager[bool]:
        """Keep writers from staging files, if none is doing so now. Gives whether it did."""
        return self._lock("staging", fcntl.LOCK_EX | fcntl.LOCK_NB)

    @property
    def locks(self) -> Path | None:
        return self.folder and self.folder / "_locks"

    def _lock(self, name: str, mode: int) -> AbstractContextManager[bool]:
        return nullcontext(False) if self.locks is None else _flock(self.locks / name, mode)


def _completed(storage_options: Mapping[str, str]) -> dict[str, str]:
    options = {key: str(value) for key, value in storage_options.items()}
    # Lance would refuse an http:// endpoint that the user chose, saying only "builder error".
    plain = any("endpoint" in k.lower() and v.startswith("http://") for k, v in options.items())
    if plain and not any(key.lower().endswith("allow_http") for key in options):
        options["allow_http"] = "true"
    return options


@contextmanager
def _flock(path: Path, mode: int) -> Iterator[bool]:
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, mode)
            held = True
        except BlockingIOError:
            held = False
        try:
            yield held
        finally:
            # Closing is not enough: a child forked meanwhile would keep the lock.
            fcntl.flock(file, fcntl.LOCK_UN)
