"""The words of subtitles, without their markup."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import chardet
import pysubs2

from lance_mmkg.errors import MediaError

_USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ENCODINGS = (
    *_USUAL_ENCODINGS,
    *(f"cp{page}" for page in (1250, 1251, 1253, 1254, 1255, 1256, 932, 949)),
    *("gb18030", "big5"),
)
# A few accented letters cannot tell one code page from another.
_TELLING_BYTES = 12
_LONGEST_CUE_CHARS = 5000
_UNTIMED_SECONDS = 2
_TIMING = re.compile(r"\d:\d+\S*\s*(?:-+\s*>|[\u2013\u2014]+>|\u2192)\s*-?\d+:\d")
_WORD_TIME = re.compile(r"<[\d:]+\.\d+>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)?\s+([^<>]*)>")
_TAG = re.compile(r"</?(?:[biuscv]|font|lang|ruby|rt|br|span)(?:[.\s/][^<>]*)?>|\{\\[^{}]*\}", re.I)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]")
# Drones and dashboard cameras write their settings and position as subtitles.
_TELEMETRY = re.compile(r"\b(?:gps|iso|latitude|framecnt)\b ?[:(]? ?-?\d", re.I)


class Cue(NamedTuple):
    """What one person says while a subtitle is shown. Times are in seconds."""

    start: float
    end: float
    text: str
    speaker: str | None


def parse_cues(data: bytes) -> list[Cue]:
    """The cues of a subtitle file, by their start. Raises `MediaError` if any cannot be read."""
    is_telling = len(data.translate(None, bytes(range(128)))) >= _TELLING_BYTES
    likely = _ENCODINGS if is_telling else _USUAL_ENCODINGS
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=likely)
    text = data.decode(encoding["encoding"] or "utf-8", "replace")
    text = re.sub(r"\r*\n|\r", "\n", text).replace("\ufeff", "").strip()
    if text.startswith("WEBVTT"):
        text = f"WEBVTT\n\n{_bare_cues(text)}"
    try:
        events = pysubs2.SSAFile.from_string(text, keep_html_tags=True).events
    except Exception as error:  # Its parsers raise many kinds on other files.
        raise MediaError("it holds no subtitles in a known format") from error
    timings = [line.strip() for line in text.split("\n") if _TIMING.search(line)]
    if len(timings) > len(events):
        lost = next((t for t in timings if len(pysubs2.time.TIMESTAMP.findall(t)) < 2), timings[0])
        raise MediaError(f"its times cannot be read at {lost[:60]!r}")
    return plain_cues(
        (event.start / 1000, event.end / 1000, event.text)
        for event in events
        if not (event.is_comment or event.is_drawing)
    )


def plain_cues(events: Iterable[tuple[float, float, str]]) -> list[Cue]:
    """Cues from each subtitle's start, end, and text in SubStation's markup or WebVTT's."""
    cues: list[Cue] = []
    shown, shown_until = "", None
    for start, end, text in sorted(events, key=lambda event: event[:2]):
        if len(text) > _LONGEST_CUE_CHARS:
            raise MediaError(f"its cue at {start:g} s has over {_LONGEST_CUE_CHARS:,} characters")
        lines = [line for line in re.split(r"\\N|\n", text) if _words(line)]
        last_line = _words(lines[-1]) if lines else ""
        # Rolling captions repeat the line before, and flash it alone between two cues.
        is_rolling = start == shown_until and (len(lines) > 1 or end - start < 0.05)
        if is_rolling and lines and _words(lines[0]) == shown:
            del lines[0]
        shown, shown_until = last_line, end
        end = end if end > start else start + _UNTIMED_SECONDS
        cues += (Cue(start, end, *turn) for turn in _turns(" ".join(lines)))
    if 2 * sum(bool(_TELEMETRY.search(cue.text)) for cue in cues) > len(cues):
        return []
    return cues


def _bare_cues(vtt: str) -> str:
    """Without the cue names, notes and word times that the library takes for text or for cues."""
    blocks = re.split(r"\n\n+", _WORD_TIME.sub("", vtt))
    starts = ((block, re.search(r"^.*(?:-->|\d:\d.*>).*$", block, re.M)) for block in blocks)
    return "\n\n".join(block[cue.start() :] for block, cue in starts if cue)


def _turns(text: str) -> Iterator[tuple[str, str | None]]:
    parts = ["", *_VOICE.split(text)]
    for speaker, said in zip(parts[::2], map(_words, parts[1::2]), strict=True):
        if any(map(str.isalnum, said)):
            yield said, _words(speaker) or None


def _words(text: str) -> str:
    spaced = re.sub(r"<br\s*/?>|\\[hn]", " ", _CONTROL.sub("", text), flags=re.I)
    return " ".join(html.unescape(_TAG.sub("", spaced)).split())
