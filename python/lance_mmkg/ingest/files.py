"""Finding the media in folders, and telling files apart by content."""

import hashlib
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lance_mmkg.errors import MediaError
from lance_mmkg.ingest.results import IngestResult

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

_VIDEO = (
    "3g2 3gp apng asf avi dav divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mkv mod "
    "mov mp4 mpeg mpg mts mxf nut ogg ogm ogv qt rm rmvb tod ts vob webm wmv wtv y4m"
)
_SOUND = (
    "aac ac3 aif aifc aiff amr ape au caf dts eac3 flac m4a m4b mka mp2 mp3 oga opus w64 wav wma wv"
)
_PHOTOS = "avif bmp heic heif hif jfif jp2 jpe jpeg jpg pgm png ppm tif tiff webp"
MEDIA_SUFFIXES = frozenset(f".{name}" for name in f"{_VIDEO} {_SOUND} {_PHOTOS}".split())

# Thumbnails, converted copies, snapshots and deleted files, in folders that a system keeps among
# the user's own. Those that begin with a dot are left out as hidden.
_SYSTEM_FOLDERS = re.compile(
    r"""
      @eaDir | @tmp | @sharesnap | \#recycle | \#snapshot                  # Synology
    | @Recycle | @Recently-Snapshot | @Transcode | @__thumb              # QNAP
    | ~snapshot | Network[ ]Recycle[ ]Bin                                # Other file servers
    | \$RECYCLE\.BIN | (?-i:RECYCLE[RD]) | System[ ]Volume[ ]Information  # Windows
    | __MACOSX | Network[ ]Trash[ ]Folder | Temporary[ ]Items            # macOS
    | THMBNL | AVCHDTN                                                   # Camera cards
    | .*\.lrdata                                                         # Lightroom's previews
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class MediaFile:
    """A file to ingest, as it was when its content was hashed."""

    path: Path
    label: str
    """What messages call it."""
    name: str
    url: str
    content_hash: str
    state: tuple[int, int]

    @classmethod
    def read(cls, path: Path, name: str | None = None) -> "MediaFile":
        """Hash a file. With `name`, its path is kept out of the graph and out of messages."""
        label = name_as_text(name or path)
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise MediaError(f"{label}: it is not a regular file")
            state = file_state(path)
            with path.open("rb") as file:
                content_hash = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise MediaError(f"{label}: {error.strerror}") from error
        path = path.absolute()
        url = label if name else path.as_uri()
        # As it would be typed in a query: macOS writes accents apart from their letters.
        typed = unicodedata.normalize("NFC", name_as_text(name or path.name))
        return cls(path, label, typed, url, content_hash, state)


def file_state(path: Path) -> tuple[int, int]:
    """What changes when a file is written to."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def name_as_text(name: str | Path) -> str:
    """A file name as text, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def failure(path: Path, message: object) -> IngestResult:
    """The result for a file that was not added. The message names it."""
    return IngestResult(name_as_text(path), "failed", error=str(message))


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def find_media(paths: Iterable[Path], graph_uri: str) -> Iterator[Path | IngestResult]:
    """Each named file and the media under each folder, in order; a result for what is left out."""
    visited = {Path(graph_uri).resolve()}
    for path in paths:
        yield from _walk(path, visited) if os.path.isdir(path) else [path]  # noqa: PTH112


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path | IngestResult]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        # Hidden files are a system's own, or copies that are still under way.
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        folders = set(filter(Path.is_dir, paths))
    except OSError as error:
        yield failure(folder, f"{name_as_text(folder)}: {error.strerror}")
        return
    for path in paths:
        if path in folders and not _is_system_folder(path):
            yield from _walk(path, visited)
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            yield path
        else:
            yield IngestResult(name_as_text(path), "skipped")


def _is_system_folder(folder: Path) -> bool:
    if folder.parent.suffix == ".photoslibrary":  # Apple Photos keeps previews beside originals.
        return folder.name not in ("originals", "Masters")
    return _SYSTEM_FOLDERS.fullmatch(folder.name) is not None
