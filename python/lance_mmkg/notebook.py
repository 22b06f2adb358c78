"""Moments, answers and query results as HTML with their media in it, for Jupyter and its kin."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import pyarrow as pa

from lance_mmkg.errors import MmkgError
from lance_mmkg.query.results import content_type, to_json_rows, with_vector_sizes

if TYPE_CHECKING:
    from lance_mmkg.search import Moment
    from lance_mmkg.store import GraphStore

_WIDTH = 240
_MOST_MOMENTS = 48
_MOST_ITEMS = 20
_LONGEST_TEXT_CHARS = 1000
# A notebook saves what it shows, so recordings past this much become a picture or a size.
_PLAYABLE_BYTES = 8 << 20
_CARD = f"display:inline-block;vertical-align:top;width:{_WIDTH}px;margin:0 12px 12px 0"
_CELL = "text-align:left;vertical-align:top"


class Pictured:
    """A moment's link to the graph that has its picture. It is no field, and is not pickled."""

    __slots__ = ("_graph",)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _repr_html_(self: Any) -> str:
        return _card(self, _Media())


class Moments(list["Moment"]):
    """A list of moments that a notebook shows with their pictures."""

    @classmethod
    def of(cls, moments: Iterable["Moment"], graph: "GraphStore") -> "Moments":
        """The moments, each linked to the graph."""
        found = cls(moments)
        for moment in found:
            object.__setattr__(moment, "_graph", graph)
        return found

    @overload
    def __getitem__(self, index: SupportsIndex) -> "Moment": ...
    @overload
    def __getitem__(self, index: slice) -> "Moments": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Moment | Moments":
        if isinstance(index, slice):
            return Moments(super().__getitem__(index))
        return super().__getitem__(index)

    def _repr_html_(self) -> str:
        return _cards(self, numbered=False) or "<p>No moments.</p>"


@dataclass(frozen=True)
class Shown:
    """A query's first rows. A notebook shows them as a table."""

    rows: pa.Table
    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return repr(self.rows)


def answer_html(text: str, sources: Sequence["Moment"]) -> str:
    """An answer above its numbered sources."""
    return f'<p style="white-space:pre-wrap">{_escaped(text)}</p>{_cards(sources, numbered=True)}'


def show(graph: "GraphStore", result: pa.Table | pa.RecordBatchReader, limit: int) -> Shown:
    """Up to `limit` rows, with payloads as players and pictures, and nodes with their own."""
    batches, count = [], 0
    for batch in result.to_batches() if isinstance(result, pa.Table) else result:
        batches.append(batch)
        if (count := count + batch.num_rows) > limit:
            break
    table, media = pa.Table.from_batches(batches, result.schema)[:limit], _Media(graph)
    rows = to_json_rows(with_vector_sizes(table), payload=lambda buffer: buffer)
    head = "".join(f'<th style="{_CELL}">{escape(name)}</th>' for name in table.column_names)
    body = "".join(
        "<tr>{}</tr>".format(
            "".join(f'<td style="{_CELL}">{media.value(v)}</td>' for v in row.values())
        )
        for row in rows
    )
    more = f"<p>Only the first {limit:,} rows are shown.</p>" * (count > limit)
    return Shown(table, f"<table><tr>{head}</tr>{body}</table>{more}")


class _Media:
    """Turns values into HTML, and keeps count of the bytes of recordings that it has put in."""

    def __init__(self, graph: "GraphStore | None" = None) -> None:
        self._graph, self._playable_bytes = graph, _PLAYABLE_BYTES

    def value(self, value: Any) -> str:
        match value:
            case pa.Buffer():
                return self._payload(memoryview(value))
            case {"_labels": [*labels], **properties}:
                own = self.stored(self._graph, value.get("id")) if "Media" in labels else ""
                told = ("name", "id", "start_time", "text")
                brief = {name: properties[name] for name in told if properties.get(name)}
                rest = (
                    f"<details><summary>{_text(':'.join(labels))}</summary>{self.value(properties)}"
                )
                return f"{own}{rest}</details>{self.value(brief)}"
            case dict():
                return "".join(
                    f"<div><b>{_text(name)}</b> {self.value(item)}</div>"
                    for name, item in value.items()
                    if item is not None
                )
            case list():
                items = [self.value(item) for item in islice(value, _MOST_ITEMS)]
                more = [f"and {len(value) - len(items):,} more"] * (len(value) > len(items))
                return ", ".join([*items, *more])
        return "" if value is None else _text(str(value))

    def stored(self, graph: "GraphStore | None", node_id: str | None) -> str:
        """A node's payload. Nothing if the node has since been removed, or its graph closed."""
        try:
            (payload,) = graph.payloads([node_id]) if graph and node_id else [None]
        except MmkgError:
            return ""
        return self._payload(memoryview(payload)) if payload else ""

    def _payload(self, data: memoryview) -> str:
        mime = content_type(data)
        kind = mime.partition("/")[0]
        if kind in ("video", "audio") and len(data) <= self._playable_bytes:
            self._playable_bytes -= len(data)
            return (
                f'<{kind} controls style="width:{_WIDTH}px" src="{_data_url(mime, data)}"></{kind}>'
            )
        if kind in ("video", "image") and (jpeg := _thumbnail(data)):
            return (
                f'<img alt="" style="max-width:{_WIDTH}px" src="{_data_url("image/jpeg", jpeg)}">'
            )
        return f"{len(data):,} bytes"


def _cards(moments: Sequence["Moment"], numbered: bool) -> str:
    media, hidden = _Media(), len(moments) - _MOST_MOMENTS
    cards = (
        _card(moment, media, f"[{number}] " * numbered)
        for number, moment in enumerate(moments[:_MOST_MOMENTS], 1)
    )
    return "".join(cards) + f"<p>And {hidden:,} more.</p>" * (hidden > 0)


def _card(moment: "Moment", media: _Media, number: str = "") -> str:
    shown = media.stored(getattr(moment, "_graph", None), moment.frame_id or moment.play_id)
    caption = f"<b>{number}{_text(moment.place)}</b> {moment.score:.2f}<br>{_text(moment.content)}"
    return f'<div style="{_CARD}">{shown}<div>{caption}</div></div>'


def _thumbnail(data: memoryview) -> bytes | None:
    try:
        from lance_mmkg.media.payloads import payload_pictures
        from lance_mmkg.media.pictures import encode_jpeg

        pictures = payload_pictures(bytes(data), least_side=_WIDTH)
    except MmkgError:
        return None
    for picture in pictures:
        picture.thumbnail((2 * _WIDTH, 2 * _WIDTH))
        return encode_jpeg(picture)
    return None


def _data_url(mime: str, data: bytes | memoryview) -> str:
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"


def _text(text: str) -> str:
    rest = "..." * (len(text) > _LONGEST_TEXT_CHARS)
    return _escaped(text[:_LONGEST_TEXT_CHARS] + rest)


def _escaped(text: str) -> str:
    # Jupyter typesets whatever lies between two dollar signs in one element.
    return escape(text).replace("$", "<span>$</span>")
