"""Temporary folders that can be cleared away after their process is killed."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_PREFIX = "mmkg-"
_MARKER = ".mmkg-scratch"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder in TMPDIR, locked for as long as this process uses it."""
    with TemporaryDirectory(prefix=_PREFIX) as folder, _locked(Path(folder)):
        # Only now, so that a marked folder with no lock is always an abandoned one.
        Path(folder, _MARKER).touch()
        yield Path(folder)


def clear_abandoned() -> None:
    """Delete the scratch folders of this user's dead processes."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (folder / _MARKER).stat().st_uid == os.getuid():
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
