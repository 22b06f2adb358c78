"""Where a graph lives, and what differs between a local folder and an object store."""

import fcntl
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import unquote, urlsplit

import lance
from lance.file import LanceFileSession

from lance_mmkg.errors import InvalidInputError, MmkgError, StoreError
from lance_mmkg.query.budget import resident_budget

Uri = str | os.PathLike[str]

_RUST_SOURCE_POSITION = re.compile(r",? (location: )?\S+\.rs:\d+:\d+")
_FAILED_READ = re.compile("^External error|corrupt file")

REPAIR_HINT = "if a file is lost or damaged, run `mmkg check --repair`"


def plain_message(error: Exception) -> str:
    """A Lance error without the positions in its source code."""
    return _RUST_SOURCE_POSITION.sub("", str(error))


@contextmanager
def reading_damaged() -> Iterator[None]:
    """Report as an `OSError` whatever Lance makes of bytes that it did not write."""
    try:
        yield
    except BaseException as error:
        # A panic is no `Exception`, and its class cannot be imported.
        panicked = type(error).__name__ == "PanicException"
        if panicked or isinstance(error, ValueError | RuntimeError):
            raise OSError(str(error)) from error
        raise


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
        self._files: dict[str, LanceFileSession] = {}
        self.decides_races = self.folder is not None
        """Whether it is known that, of two writers that make one file, only one succeeds."""

    def table_uri(self, name: str) -> str:
        return f"{self.uri}/{name}.lance"

    def open(self, name: str, version: int | None = None, folder: str = "") -> lance.LanceDataset:
        """Open a table, or the dataset in a `folder` of it, at a version or at its head."""
        return lance.dataset(
            f"{self.table_uri(name)}/{folder}".rstrip("/"),
            version=version,
            storage_options=self.storage_options,
            session=self._session,
        )

    def find(
        self, name: str, version: int | None = None, folder: str = ""
    ) -> lance.LanceDataset | None:
        """As `open`, but None if the table or version does not exist."""
        try:
            with reading_damaged():
                return self.open(name, version, folder)
        except OSError as error:
            # Lance has no exception class for this.
            if "not found" not in str(error):
                raise
            return None

    def files(self, name: str) -> LanceFileSession:
        """The files of a table, by their paths inside it."""
        if name not in self._files:
            self._files[name] = LanceFileSession(self.table_uri(name), self.storage_options)
        return self._files[name]

    def read(self, name: str, path: str) -> bytes:
        """The bytes of a small file. Raises `FileNotFoundError` if there is none."""
        if self.folder:
            return Path(self.table_uri(name), path).read_bytes()
        with NamedTemporaryFile() as copy:
            try:
                self.files(name).download_file(path, copy.name)
            except OSError as error:
                if "not found" in str(error):
                    raise FileNotFoundError(str(error)) from error
                raise
            return Path(copy.name).read_bytes()

    def write(self, name: str, path: str, content: bytes) -> None:
        """Write a small file. A local one may be seen unfinished, and is not flushed."""
        if self.folder:
            file = Path(self.table_uri(name), path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        else:
            self.replace(name, path, content)

    def replace(self, name: str, path: str, content: bytes) -> None:
        """Write a small file in one step, and flush it."""
        with NamedTemporaryFile() as copy:
            copy.write(content)
            copy.flush()
            self.files(name).upload_file(copy.name, path)
        self.flush(name, [path])

    def delete(self, name: str, paths: Iterable[str]) -> None:
        """Delete those of the files that exist."""
        for path in paths:
            if self.folder:
                Path(self.table_uri(name), path).unlink(missing_ok=True)
                continue
            try:
                self.files(name).delete_file(path)
            except OSError:
                if self.files(name).contains(path):
                    raise

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.folder).free if self.folder else math.inf

    @contextmanager
    def errors(self, action: str) -> Iterator[None]:
        """Report a failure of Lance or the disk as a `StoreError`."""
        try:
            yield
        except MmkgError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            cause = plain_message(error)
            if _FAILED_READ.search(cause):
                cause = f"{cause}; {REPAIR_HINT}"
            raise StoreError(f"cannot {action} the graph at {self.uri}: {cause}") from error

    def flush(self, name: str, paths: Iterable[str]) -> None:
        """Make a table's files outlast a power cut. Lance leaves them in the page cache."""
        if self.folder is None:
            return
        files = {f"{self.table_uri(name)}/{path}" for path in paths}
        for path in [*files, *{file.rpartition("/")[0] for file in files}]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def committing(self) -> AbstractContextManager[bool]:
        """Queue behind other commits. Commits are safe without it; it only saves retries."""
        return self._lock("commit", fcntl.LOCK_EX)

    def maintaining(self) -> AbstractContextManager[bool]:
        """Queue behind another `compact` or `index`, which could retire the files being read."""
        return self._lock("maintenance", fcntl.LOCK_EX)

    def is_being_maintained(self) -> bool:
        """Whether a `compact` or `index` is known to be at work."""
        with self._lock("maintenance", fcntl.LOCK_SH | fcntl.LOCK_NB) as held:
            return self.folder is not None and not held

    @contextmanager
    def holding_off_maintenance(self) -> Iterator[None]:
        """Make `compact` wait, unless this process may only read the folder."""
        with ExitStack() as held:
            with suppress(OSError):
                held.enter_context(self._lock("maintenance", fcntl.LOCK_SH))
            yield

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
        return nullcontext(False) if self.locks is None else file_lock(self.locks / name, mode)


def _completed(storage_options: Mapping[str, str]) -> dict[str, str]:
    options = {key: str(value) for key, value in storage_options.items()}
    # Lance would refuse an http:// endpoint that the user chose, saying only "builder error".
    plain = any("endpoint" in k.lower() and v.startswith("http://") for k, v in options.items())
    if plain and not any(key.lower().endswith("allow_http") for key in options):
        options["allow_http"] = "true"
    return options


@contextmanager
def file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[bool]:
    """Gives whether the lock is held, which it always is unless `mode` says not to wait."""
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
