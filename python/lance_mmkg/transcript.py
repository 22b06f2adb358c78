"""An asset's speech as subtitles or as plain text."""

import html
from collections.abc import Callable
from typing import NamedTuple

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store import GraphStore
from lance_mmkg.store.ids import Id

_SPEECH = """
MATCH (s:AudioSegment {asset_id: $asset}) WHERE s.text <> ''
OPTIONAL MATCH (s)-[:SPOKEN_BY]->(p:Person)
RETURN s.id AS id, toFloat(s.start_time) AS start, toFloat(s.end_time) AS stop, s.text AS text,
       collect(DISTINCT p.name) AS speakers
ORDER BY start, stop, id
"""


class _Line(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str

    @property
    def labelled(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text

    def timing(self, point: str) -> str:
        return f"{_clock(self.start, point)} --> {_clock(self.end, point)}"


def transcript(graph: GraphStore, video_id: Id, format: str) -> str:
    """See `MediaGraph.transcript`."""
    write = FORMATS.get(str(format).lower().removeprefix("."))
    if write is None:
        raise InvalidInputError(f"the format is {format!r}; expected {', '.join(FORMATS)}")
    graph = graph.snapshot()
    lines = []
    for row in graph.query(_SPEECH, {"asset": graph.resolve_asset(video_id)}).to_pylist():
        # A line break would end the cue.
        text, speaker = (" ".join(s.split()) for s in (row["text"], _named(row["speakers"])))
        lines.append(_Line(row["start"], row["stop"], text, speaker))
    return write([line for line in lines if line.text])


def _named(speakers: list[str]) -> str:
    return ", ".join(sorted(speakers))


def _srt(lines: list[_Line]) -> str:
    # SubRip has no escapes. A word joiner, which is not shown, keeps text from being markup.
    inert = str.maketrans({"<": "<\u2060", "{": "{\u2060"})
    texts = (line.labelled.translate(inert).replace("-->", "--\u2060>") for line in lines)
    cues = enumerate(zip(lines, texts, strict=True), 1)
    return "".join(f"{number}\n{line.timing(',')}\n{text}\n\n" for number, (line, text) in cues)


def _vtt(lines: list[_Line]) -> str:
    def cue(line: _Line) -> str:
        voice = line.speaker and f"<v {html.escape(line.speaker, quote=False)}>"
        return f"{line.timing('.')}\n{voice}{html.escape(line.text, quote=False)}\n\n"

    return "WEBVTT\n\n" + "".join(map(cue, lines))


def _txt(lines: list[_Line]) -> str:
    return "".join(f"{line.labelled}\n" for line in lines)


def _clock(seconds: float, point: str) -> str:
    milliseconds = max(round(round(seconds * 1e6) / 1000), 0)
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{point}{rest % 1000:03}"


FORMATS: dict[str, Callable[[list[_Line]], str]] = {"srt": _srt, "vtt": _vtt, "txt": _txt}
