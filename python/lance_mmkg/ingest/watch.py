"""Following folders, and knowing when a file in them has finished arriving."""

import hashlib
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.ingest.files import MediaFile, file_state, find_media
from lance_mmkg.ingest.results import IngestResult

SETTLE_SECONDS = 3.0
_BLOCK = 1 << 20


def finished_files(
    folders: list[Path], graph_uri: str, settle_seconds: float, stop: Event | None
) -> Iterator[Path | IngestResult]:
    """Each media file once it is at rest, and again after each change.

    Folders are polled, since network shares and container mounts send no events.
    """
    for folder in folders:
        if not folder.is_dir():
            raise InvalidInputError(f"{folder} is not a folder, so it cannot be watched")
    stop = stop or Event()
    resting_since: dict[tuple[Path, tuple[int, int]], float] = {}
    given: set[object] = set()
    while not stop.is_set():
        states = set()
        for found in find_media(folders, graph_uri):
            if isinstance(found, Path):
                with suppress(OSError):  # It has gone again.
                    states.add((found, file_state(found)))
            elif found.status == "failed" and found not in given:
                given.add(found)
                yield found
        now = time.monotonic()
        resting_since = {state: resting_since.get(state, now) for state in states}
        for path, state in sorted(states - given):
            rested = now - resting_since[path, state] >= settle_seconds
            if rested and not stop.is_set() and _is_complete(path, state):
                given.add((path, state))
                yield path
        stop.wait(settle_seconds / 3)


def has_grown(file: MediaFile) -> bool:
    """Whether what the file held then is the beginning of something longer now."""
    digest, (size, _) = hashlib.sha256(), file.state
    with suppress(OSError), file.path.open("rb") as now:
        for start in range(0, size, _BLOCK):
            digest.update(now.read(min(_BLOCK, size - start)))
        return bool(now.read(1)) and digest.hexdigest() == file.content_hash
    return False


def _is_complete(path: Path, state: tuple[int, int]) -> bool:
    """Still as it was seen, and not the empty placeholder of a download."""
    try:
        return file_state(path) == state and state[0] > 0 and not _is_open_for_writing(path)
    except FileNotFoundError:
        return False


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Elsewhere, and for others' files, who knows."""
    if sys.platform == "linux":
        import fcntl

        try:
            with path.open("rb") as file:
                # A writer that comes during the lease sends a signal; SIGIO would be fatal.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # Network file systems refuse every lease in the same way.
            return isinstance(error, BlockingIOError)
    return False
