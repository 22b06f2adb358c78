"""Following folders, and knowing when a file in them has finished arriving."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from lance_mmkg.errors import InvalidInputError, needs_extra
from lance_mmkg.ingest.files import MediaFile, file_state, find_media
from lance_mmkg.ingest.results import IngestResult

SETTLE_SECONDS = 3.0
_BLOCK = 1 << 20


class _Seen(NamedTuple):
    path: Path
    state: tuple[int, int]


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
    resting_since: dict[_Seen, float] = {}
    given: set[_Seen] = set()
    reported: set[IngestResult] = set()
    while not stop.is_set():
        there: set[_Seen] = set()
        for found in find_media(folders, graph_uri):
            if isinstance(found, Path):
                there.update(_look_at(found))
            elif found.status == "failed" and found not in reported:
                reported.add(found)
                yield found
        now = time.monotonic()
        resting_since = {seen: resting_since.get(seen, now) for seen in there}
        given &= there
        rested = [seen for seen in there - given if now - resting_since[seen] >= settle_seconds]
        being_written = _open_for_writing() if rested else set()
        for seen in sorted(rested):
            # The files before it may have taken long, so it is looked at once more.
            unchanged = _look_at(seen.path) == [seen] and not stop.is_set()
            if unchanged and seen.path.resolve() not in being_written:
                given.add(seen)
                yield seen.path
        stop.wait(settle_seconds / 3)


def has_grown(file: MediaFile) -> bool:
    """Whether what the file held then is the beginning of something longer now."""
    digest, (size, _) = hashlib.sha256(), file.state
    with suppress(OSError), file.path.open("rb") as now:
        for start in range(0, size, _BLOCK):
            digest.update(now.read(min(_BLOCK, size - start)))
        return bool(now.read(1)) and digest.hexdigest() == file.content_hash
    return False


def _look_at(path: Path) -> list[_Seen]:
    """Nothing if the file has gone again, or is the empty placeholder of a download."""
    try:
        state = file_state(path)
    except OSError:
        return []
    return [_Seen(path, state)] if state[0] else []


def _open_for_writing() -> set[Path]:
    """As far as the system tells: Linux does, for the processes that this user may inspect."""
    with needs_extra("ingest"):
        import psutil

    return {
        Path(file.path)
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }
