"""The subtitles in a recording or beside it, and which of them say what is spoken."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import langcodes
from av.stream import Disposition

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import open_container, read_packets
from lance_mmkg.media.cues import Cue, parse_cues, plain_cues
from lance_mmkg.media.source import Source

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")

_LARGEST_FILE = 32 << 20
# What players and meeting programs put between a name and its suffix, other than a language.
_KINDS = ("sdh", "cc", "default", "transcript", "captions", "subtitles", "auto")
_PARTIAL = Disposition.forced | Disposition.comment


class Candidate(NamedTuple):
    """A file or a track of subtitles."""

    label: str
    language: str | None
    read: Callable[[], list[Cue]]
    is_guess: bool = False
    """Whether there are other languages, and nothing says that this one is spoken."""


def find_subtitles(path: Path, language: str | None) -> list[Candidate]:
    """A recording's subtitles, the likeliest first. `language` rules out those in another."""
    with open_container(path) as container:
        sound = container.streams.best("audio")
        spoken = _language(language or (sound and sound.language) or "")
        found = [*_files_beside(path), *_tracks(path, container)]
    if language:
        found = [each for each in found if each.language in (None, spoken)]
    is_choice = len({each.language for each in found}) > 1
    found = [s._replace(is_guess=is_choice and s.language not in (None, spoken)) for s in found]
    return sorted(found, key=lambda each: each.is_guess)


def _files_beside(path: Path) -> Iterator[Candidate]:
    """For talk.mp4: talk.srt, talk.mp4.srt, talk.en.srt, talk.en-US.sdh.vtt and the like."""
    stem, suffix = _folded(path.stem), _folded(path.suffix)
    try:
        names = [name for name in os.listdir(path.parent) if _folded(name).startswith(f"{stem}.")]  # noqa: PTH208
    except OSError:
        return
    files = [path.with_name(name) for name in sorted(names, key=lambda name: (len(name), name))]
    others = {file.stem for file in files if file.suffix == path.suffix} - {path.stem}
    for file in files:
        if file.suffix.lower() not in SUBTITLE_SUFFIXES or file.stem in others:
            continue
        middle = _folded(file.stem).removeprefix(stem).removeprefix(suffix)
        languages = [_language(tag) for tag in middle.split(".")[1:] if tag not in _KINDS]
        if all(languages) and file.is_file():
            label = os.fsencode(file.name).decode(errors="replace")
            yield Candidate(label, next(iter(languages), None), partial(_read_file, file))


def _tracks(path: Path, container: Any) -> Iterator[Candidate]:
    tracks = enumerate(container.streams.subtitles, 1)
    for number, track in sorted(tracks, key=lambda t: not t[1].disposition & Disposition.default):
        is_text = track.codec_context and track.codec_context.codec.text_sub
        is_forced = "forced" in track.metadata.get("title", "").lower()
        if is_text and not (is_forced or track.disposition & _PARTIAL):
            read = partial(_read_track, path, track.index)
            yield Candidate(f"subtitle track {number}", _language(track.language or ""), read)


def _read_file(path: Path) -> list[Cue]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise MediaError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
        return parse_cues(path.read_bytes())
    except OSError as error:
        raise MediaError(error.strerror) from error


def _read_track(path: Path, index: int) -> list[Cue]:
    origin, events = Source(path).origin, []
    with open_container(path) as container:
        track: Any = container.streams[index]
        try:
            for packet in read_packets(container, [index]):
                if not packet.size or packet.pts is None:
                    continue
                start = packet.pts * track.time_base - origin
                times = float(start), float(start + (packet.duration or 0) * track.time_base)
                # FFmpeg gives every kind as a SubStation event, whose text follows eight fields.
                texts = [part.ass.split(b",", 8)[-1] for part in track.decode2(packet) or ()]
                # It drops WebVTT's speakers, which the packet has as they were written.
                texts = [bytes(packet)] if track.codec_context.name == "webvtt" else texts
                events += [(*times, text.decode(errors="replace")) for text in texts]
        except av.FFmpegError as error:
            raise MediaError(f"it cannot be decoded: {error.strerror}") from error
    return plain_cues(events)


def _language(tag: str) -> str | None:
    """The language of a code such as "fr", "fre" or "pt-BR", if it has a code of two letters."""
    code = re.split("[-_]", tag)[0]
    if not (code.isalpha() and len(code) <= 3 and langcodes.tag_is_valid(code)):
        return None
    language = langcodes.Language.get(code).prefer_macrolanguage().language or ""
    return {"nb": "no", "fil": "tl"}.get(language, language if len(language) == 2 else None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
