"""Temporary folders that can be cleared away after their process is killed."""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_PREFIX = "mmkg-"
_MARKER = ".mmkg-scratch"
_OLD_SECONDS = 24 * 3600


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
            is_ours = (folder / _MARKER).exists() or _is_old_upload(folder)
            if is_ours and folder.stat().st_uid == os.getuid():
                with _locked(folder):
                    shutil.rmtree(folder)


def _is_old_upload(folder: Path) -> bool:
    """Release 0.1.0 neither marked nor locked its folders, so only age shows that one is dead."""
    return (
        re.fullmatch(rf"{_PREFIX}[a-z0-9_]{{8}}", folder.name) is not None
        and list(folder.iterdir()) == [folder / "upload"]
        and time.time() - (folder / "upload").stat().st_mtime > _OLD_SECONDS
    )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
