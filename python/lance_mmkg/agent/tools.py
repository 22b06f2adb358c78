"""The tools that a model uses on a graph: the agent's, an MCP client's or a LangChain program's."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError, validate_call
from pydantic.json_schema import GenerateJsonSchema

from lance_mmkg.agent.evidence import Footage, Line, spread
from lance_mmkg.errors import InternalError, InvalidInputError, MmkgError, QueryCancelledError
from lance_mmkg.json_text import json_rows
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.messages import public_message
from lance_mmkg.models.chat import ToolDefinition
from lance_mmkg.query import QueryOptions
from lance_mmkg.query.results import payload_size, with_vector_sizes
from lance_mmkg.search import Moment
from lance_mmkg.search.finder import resolve_videos
from lance_mmkg.supercut import Span

if TYPE_CHECKING:
    from lance_mmkg.graph import MediaGraph

TOOL_NAMES = ("schema", "search", "cypher", "frames", "transcript", "supercut")
INSTRUCTIONS = """\
A library of video, sound and photos. Find moments with `search`, look at them with `frames`, read \
what is said with `transcript`, and cut a film with `supercut`. To count, or to follow links \
between people, things and times, read `schema` and then use `cypher`."""

MAX_ROWS = 200
MAX_FRAMES = 12
MAX_FRAME_EDGE = 1024
QUERY_LIMITS = QueryOptions(timeout=30, memory_limit=1 << 30)
# Base64 adds a third, and a reply must stay under a megabyte.
_MAX_PICTURE_BYTES = 700_000
_MAX_MESSAGE_CHARS = 4000

Result = dict[str, Any] | list[tuple[str, bytes]]
"""Plain values, or JPEG pictures with their labels."""


class ToolError(InvalidInputError):
    """A call failed. The message is for the model, so it names the cause and no local path."""


class Tools:
    """Each method of `TOOL_NAMES` is a tool, and its docstring is what the model reads.

    Films are written into `folder`, and nowhere else.
    """

    max_chars = 100_000
    max_frames = MAX_FRAMES

    def __init__(self, graph: "MediaGraph", folder: Path) -> None:
        self._graph, self._folder = graph.without_local_paths(), folder.resolve()

    def schema(self) -> dict[str, Any]:
        """The graph's labels, properties, edge types and functions, with example queries."""
        schema = self._latest().schema()
        return schema if len(as_json(schema)) <= self.max_chars else _outline(schema)

    def search(
        self,
        query: str,
        top_k: int = 5,
        include_visual: bool = True,
        include_audio: bool = True,
        video_ids: list[str] | None = None,
        entities: list[str] | None = None,
    ) -> dict[str, Any]:
        """Find the moments in which something is shown, said or heard, best first.

        Times are seconds, and a score above 0.5 is a likely match. `entities` keeps to what is
        linked to some people or things, by name.
        """
        graph, scope = self._latest(), self._scope(video_ids)
        moments = graph.search(query, top_k, include_visual, include_audio, scope, entities or None)
        kept = self._fitting(moments, lambda some: [list(map(self._describe, some))])
        return {"results": self._found(kept), "truncated": len(kept) < len(moments)}

    def cypher(self, query: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """Run a read-only Cypher query, for up to 200 rows. Media bytes appear as sizes."""
        with self._latest().stream(
            query, self._bound(query, parameters), **QUERY_LIMITS
        ) as batches:
            table = pa.Table.from_batches([], batches.schema)
            for batch in batches:
                table = pa.concat_tables([table, pa.table(batch)])
                if table.num_rows > MAX_ROWS:
                    break
        kept = self._fitting(with_vector_sizes(table[:MAX_ROWS]), _json_pieces)
        rows = json.loads(b"".join(_json_pieces(kept)))
        return {"rows": self._returned(rows), "truncated": len(rows) < table.num_rows}

    def frames(
        self,
        node_ids: list[str] | None = None,
        video_id: str | None = None,
        start: float = 0,
        end: float | None = None,
    ) -> list[tuple[str, bytes]]:
        """Look at frames, photos or clips by id, or at a video from `start` to `end` seconds."""
        graph = self._latest()
        if (node_ids is None) == (video_id is None):
            raise InvalidInputError("give either node_ids or a video_id")
        labels = {node_id: node_id for node_id in node_ids or ()}
        if video_id is not None:
            footage, span = self._footage(graph, video_id, start, end)
            chosen = sorted(spread(footage.frames(*span))[: self.max_frames], key=lambda f: f.start)
            labels = {frame.id: f"{frame.id} at {frame.start:.1f} s" for frame in chosen}
            if not labels:
                raise InvalidInputError(f"{video_id} has no frames at that time")
        elif not 1 <= len(node_ids or ()) <= self.max_frames:
            raise InvalidInputError(f"give 1 to {self.max_frames} ids, not {len(node_ids or ())}")
        jpegs = [
            _jpeg(node_id, payload, _MAX_PICTURE_BYTES // len(labels))
            for node_id, payload in zip(labels, graph.payloads(list(labels)), strict=True)
        ]
        return list(zip(self._shown(labels), jpegs, strict=True))

    def transcript(
        self, video_id: str, start: float = 0, end: float | None = None
    ) -> dict[str, Any]:
        """What is said in a file, by whom, and sounds such as laughter. Times are seconds.

        If there is more, call again with `next_start` as `start`.
        """
        footage, span = self._footage(self._latest(), video_id, start, end)
        lines = footage.lines(*span)
        kept = self._fitting(lines, lambda some: [list(map(_line_values, some))])
        following = lines[len(kept)].node.start if len(kept) < len(lines) else None
        return {
            "lines": self._read(footage, kept, list(map(_line_values, kept))),
            "next_start": following,
        }

    def supercut(
        self,
        moments: list[Span] | None = None,
        node_ids: list[str] | None = None,
        file_name: str | None = None,
    ) -> dict[str, Any]:
        """Cut a new film from `moments`, which play their own times, or from whole clips' ids.

        A `file_name` ends in .mp4, or in .otio for an editor's timeline.
        """
        if bool(moments) == bool(node_ids):
            raise InvalidInputError("give either moments or node_ids")
        if file_name is not None and not re.fullmatch(r"\w[\w .()-]*\.(mp4|otio)", file_name, re.I):
            raise InvalidInputError("file_name must be a plain name that ends in .mp4 or .otio")
        return self._cut(moments or node_ids or [], file_name)

    def call(self, name: str, arguments: str | dict[str, Any]) -> Result:
        """Run a tool on what a model wrote. Raises `ToolError` with what it needs to try again."""
        try:
            if name not in TOOL_NAMES:
                raise InvalidInputError(f"there is no tool {name!r}; use {', '.join(TOOL_NAMES)}")
            if isinstance(arguments, str):
                arguments = TypeAdapter(dict[str, Any]).validate_json(arguments)
            return validate_call(getattr(self, name))(**arguments)
        except QueryCancelledError:
            raise
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()
            )
            raise ToolError("; ".join(faults)[:_MAX_MESSAGE_CHARS]) from None
        except (MmkgError, InternalError, OSError) as error:
            raise ToolError(public_message(error, self._graph.uri)[:_MAX_MESSAGE_CHARS]) from None

    # The agent overrides the methods down to `_cut`, to keep to a scope and to number sources.

    def _latest(self) -> "MediaGraph":
        self._graph.refresh()
        return self._graph.snapshot()

    def _scope(self, video_ids: list[str] | None) -> Sequence[str] | None:
        return video_ids

    def _bound(self, query: str, parameters: dict[str, Any] | None) -> dict[str, Any] | None:
        return parameters

    def _describe(self, moment: Moment) -> dict[str, Any]:
        return asdict(moment)

    def _found(self, moments: Sequence[Moment]) -> list[dict[str, Any]]:
        return list(map(self._describe, moments))

    def _returned(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return rows

    def _shown(self, labels: dict[str, str]) -> list[str]:
        return list(labels.values())

    def _read(self, footage: Footage, lines: Sequence[Line], values: list[dict]) -> list[dict]:
        return values

    def _cut(self, parts: list[Span] | list[str], file_name: str | None) -> dict[str, Any]:
        usual = (f"supercut{f'-{n}' * (n > 1)}.mp4" for n in count(1))
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in [file_name] if file_name else usual:
            try:
                # This claims the name, so that two calls at once cannot both take it.
                (path := self._folder / name).touch(exist_ok=False)
            except FileExistsError:
                continue
            try:
                return {**asdict(self._latest().supercut(parts, path)), "path": name}
            except BaseException:
                path.unlink()
                raise
        raise InvalidInputError(f"{file_name} exists; choose another file_name")

    def _footage(
        self, graph: "MediaGraph", video_id: str, start: float, end: float | None
    ) -> tuple[Footage, tuple[float, float]]:
        span = start, float("inf") if end is None else end
        if not 0 <= span[0] <= span[1]:
            raise InvalidInputError(f"a span cannot run from {start} to {end} seconds")
        (asset_id,) = resolve_videos(graph, self._scope([video_id])) or []
        return Footage(graph, asset_id, *span), span

    def _fitting(self, items: Any, pieces: Callable[[Any], Any]) -> Any:
        """The items, or as many of the first as make a result that is not too long."""
        while (chars := _length(pieces(items), self.max_chars)) > self.max_chars:
            if len(items) <= 1:
                raise InvalidInputError(
                    f"the result is too long, since the limit is {self.max_chars:,} characters; "
                    "ask for less, such as a count, a slice or a few properties"
                )
            items = items[: max(len(items) * self.max_chars * 9 // (chars * 10), 1)]
        return items


def as_json(value: Any) -> str:
    """JSON with no spaces, which would cost tokens."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@cache
def definitions() -> list[ToolDefinition]:
    """Each tool's name, description and JSON schema."""
    tools = Tools.__new__(Tools)
    return [
        {
            "name": name,
            "description": " ".join((inspect.getdoc(tool) or "").split()),
            "parameters": _plain(TypeAdapter(tool).json_schema(schema_generator=_Untitled)),
        }
        for name, tool in ((name, getattr(tools, name)) for name in TOOL_NAMES)
    ]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Any:
        """Ollama's templates read only a plain `type`, and leaving an argument out means null."""
        return self.generate_inner(schema["schema"])


def _plain(schema: Any, shared: dict[str, Any] | None = None) -> Any:
    """A schema with its references written out, since Ollama and Gemini do not follow them."""
    if not isinstance(schema, dict):
        return schema
    shared = schema.get("$defs", shared)
    if shared and "$ref" in schema:
        return _plain(shared[schema["$ref"].rpartition("/")[2]], shared)
    noise = ("$defs", "title", "additionalProperties")
    return {k: _plain(v, shared) for k, v in schema.items() if k not in noise and v is not None}


def _outline(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema without its explanations, for a model with a short context."""
    return {
        "nodes": {"|".join(node["labels"]): list(node["properties"]) for node in schema["nodes"]},
        "edges": [edge["pattern"] for edge in schema["edges"]],
        "functions": list(schema["functions"]),
        "notes": schema["notes"],
        "examples": list(schema["more_examples"].values()),
    }


def _json_pieces(table: pa.Table) -> Iterator[bytes]:
    return json_rows(table, payload_size)


def _length(pieces: Any, limit: int) -> int:
    """The characters in some values or pieces of JSON, counted until they are well past a limit."""
    chars = 0
    for piece in pieces:
        chars += len(piece.decode() if isinstance(piece, bytes) else as_json(piece))
        if chars > 10 * limit:
            break
    return chars


def _line_values(line: Line) -> dict[str, Any]:
    speaker = {"speaker": line.speaker} if line.speaker else {}
    return {
        "start": round(line.node.start, 3),
        "end": round(line.node.end, 3),
        **speaker,
        "text": line.text,
    }


def _jpeg(node_id: str, payload: bytes | None, most_bytes: int) -> bytes:
    pictures = payload_pictures(payload, least_side=MAX_FRAME_EDGE) if payload else []
    if not pictures:
        raise InvalidInputError(f"node {node_id} has no picture")
    picture, edge = pictures[0], MAX_FRAME_EDGE
    while True:
        picture.thumbnail((edge, edge))
        if len(jpeg := encode_jpeg(picture)) <= most_bytes or edge == 1:
            return jpeg
        edge = max(int(max(picture.size) * 0.9 * (most_bytes / len(jpeg)) ** 0.5), 1)
