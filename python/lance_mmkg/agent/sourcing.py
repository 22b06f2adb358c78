"""The tools as the agent runs them: within a question's scope, and noting what they give."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lance_mmkg.agent.evidence import Footage, Line, in_parts
from lance_mmkg.agent.results import Film
from lance_mmkg.agent.retrieval import MOST_SECTIONS
from lance_mmkg.agent.tools import Tools
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.search import Moment
from lance_mmkg.search.finder import resolve_videos
from lance_mmkg.search.relevance import LIKELY
from lance_mmkg.search.timeline import HitTimeline
from lance_mmkg.supercut import Span
from lance_mmkg.supercut.cuts import plan_cuts

if TYPE_CHECKING:
    from lance_mmkg.graph import MediaGraph

_MOST_SOURCES_OF_A_QUERY = 50
_WEAK_MATCHES = 2
_QUOTED = "MATCH (n:Media|ScreenText) WHERE n.id IN $texts OR n.text IN $texts RETURN n.id, n.text"


class SourcingTools(Tools):
    """Gives each retrieved moment a number to cite. With no folder, it only plans a film."""

    def __init__(
        self, graph: "MediaGraph", video_ids: Sequence[str] | None, folder: Path | None
    ) -> None:
        super().__init__(graph, folder or Path())
        self._video_ids, self._writes = video_ids, folder is not None
        self.sources: list[Moment] = []
        self.drawn_on: set[str] = set()
        """The ids of the nodes and assets whose removal must erase this turn."""
        self.films: list[Film] = []

    def _latest(self) -> "MediaGraph":
        return self._graph

    def _scope(self, video_ids: list[str] | None) -> Sequence[str] | None:
        chosen = resolve_videos(self._graph, video_ids or None) or self._video_ids
        self._require_in_scope(chosen or ())
        return chosen

    def _bound(self, query: str, parameters: dict[str, Any] | None) -> dict[str, Any] | None:
        if self._video_ids is None:
            return parameters
        if "$video_ids" not in query:
            raise InvalidInputError(
                "the question is about some files only, so the query needs a condition such as "
                "n.asset_id IN $video_ids; that parameter is already set"
            )
        return {**(parameters or {}), "video_ids": list(self._video_ids)}

    def _describe(self, moment: Moment) -> dict[str, Any]:
        fields = ("video_id", "video_name", "chunk_type", "content", "frame_id")
        numbers = ("timestamp_start", "timestamp_end", "score")
        values = {name: value for name in fields if (value := getattr(moment, name))}
        return values | {name: round(getattr(moment, name), 3) for name in numbers}

    def _found(self, moments: Sequence[Moment]) -> list[dict[str, Any]]:
        if likely := [moment for moment in moments if moment.score >= LIKELY]:
            return [self._describe(moment) | {"cite": self._cite(moment)} for moment in likely]
        return [
            self._describe(moment) | {"cite": self._cite(moment), "note": "probably no match"}
            for moment in moments[:_WEAK_MATCHES]
        ]

    def _returned(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # Nothing says which assets a value was computed from.
        assets = self._graph.query("MATCH (a:Asset) RETURN a.id")["a.id"].to_pylist()
        self.drawn_on.update(assets if self._video_ids is None else self._video_ids)
        quoted = self._graph.query(_QUOTED, {"texts": list(set(_texts(rows)))}).to_pylist()
        self.drawn_on.update(node["n.id"] for node in quoted)
        ids: dict[str, list[str]] = {}
        for node in quoted:
            for key in (node["n.id"], node["n.text"]):
                ids.setdefault(key, []).append(node["n.id"])
        for row in rows[:_MOST_SOURCES_OF_A_QUERY]:
            # A text that several nodes share does not say which of them this row is about.
            if own := [ids[text][0] for text in _texts(row) if len(ids.get(text, ())) == 1]:
                moment = self._moment_of(own[0])
                if self._video_ids is None or moment.video_id in self._video_ids:
                    row.setdefault("cite", self._cite(moment))
        return rows

    def _shown(self, labels: dict[str, str]) -> list[str]:
        moments = [self._moment_of(node_id) for node_id in labels]
        self._require_in_scope([moment.video_id for moment in moments])
        return [f"{self._cite(moment)} {moment.place}" for moment in moments]

    def _read(self, footage: Footage, lines: Sequence[Line], values: list[dict]) -> list[dict]:
        for part in in_parts(range(len(lines)), MOST_SECTIONS):
            values[part[0]]["cite"] = self._cite(footage.source([lines[n].node for n in part]))
        return values

    def _cut(self, parts: list[Span] | list[str], file_name: str | None) -> dict[str, Any]:
        cuts = plan_cuts(self._graph, parts)
        self._require_in_scope([cut.asset_id for cut in cuts])
        if not self._writes:
            self.films.append(Film(parts, None))
            return {"parts": len(cuts), "note": "The user is offered this film with your answer."}
        written = super()._cut(parts, file_name)
        self.films.append(Film(parts, self._folder / written["path"]))
        return written

    def _cite(self, moment: Moment) -> str:
        self.drawn_on.update(moment.node_ids)
        if moment.content and moment.chunk_type == "visual":
            # Its caption may be on any frame of its scenes.
            span = moment.timestamp_start, moment.timestamp_end
            scenery = HitTimeline(self._graph, moment.chunk_id).scenery(*span)
            self.drawn_on.update(node.id for node in scenery)
        known = [source.node_ids for source in self.sources]
        if moment.node_ids not in known:
            self.sources.append(moment)
            known.append(moment.node_ids)
        return f"[{known.index(moment.node_ids) + 1}]"

    def _moment_of(self, node_id: str) -> Moment:
        timeline = HitTimeline(self._graph, node_id)
        return timeline.moment([timeline.hit], timeline.hit, LIKELY)

    def _require_in_scope(self, asset_ids: Sequence[str | None]) -> None:
        if self._video_ids is not None and not set(asset_ids) <= set(self._video_ids):
            raise InvalidInputError("the question is about other files; keep to those")


def _texts(value: Any) -> Iterator[str]:
    """Every text in a value of JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
