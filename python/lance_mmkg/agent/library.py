"""The files and the entities that a question may be about."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from lance_mmkg.agent.evidence import one_line
from lance_mmkg.search.moment import clock
from lance_mmkg.search.names import read_names
from lance_mmkg.search.wording import read_query
from lance_mmkg.store import GraphStore

_KINDS = {"video": "video", "audio": "sound file", "image": "photo"}
_USED = """
    MATCH (n:Media) WHERE %s
    RETURN n.asset_id AS id, max(n.end_time) AS end"""
_ASSETS = "MATCH (a:Asset) RETURN a.id, a.name, a.kind, a.duration"
# The detector gives that name to anyone.
_PEOPLE = """
    MATCH (n:Media)-->(e:Person) WHERE %s AND e.name <> 'person'
    RETURN e.name AS name, count(*) AS links ORDER BY links DESC, name"""
_ENTITIES = "MATCH (e:Entity) WHERE e.id IN $ids RETURN e.id AS id, e.name AS name ORDER BY name"


class File(NamedTuple):
    """An asset, or the nodes that were appended with an asset id of their own or with none."""

    id: str | None
    name: str
    kind: str
    duration: float

    def __str__(self) -> str:
        length = f", {clock(self.duration)}" if self.duration else ""
        return one_line(f"{self.name} ({self.kind}{length})")


class Entity(NamedTuple):
    id: str
    name: str


class Library:
    """The files in a question's scope."""

    def __init__(self, graph: GraphStore, video_ids: Sequence[str] | None) -> None:
        self.graph, self.video_ids = graph, video_ids
        assets = {row["a.id"]: row for row in graph.query(_ASSETS).to_pylist()}
        used = self.query(_USED)
        ends = dict(zip(used["id"].to_pylist(), used["end"].cast("int64").to_pylist(), strict=True))
        self.files = []
        for asset_id in dict.fromkeys([*(assets if video_ids is None else video_ids), *ends]):
            row = assets.get(asset_id, {})
            name = row.get("a.name") or asset_id or "media that is in no file"
            duration = row.get("a.duration") or ends.get(asset_id, 0) / 1e6
            self.files.append(File(asset_id, name, _KINDS.get(row.get("a.kind"), "file"), duration))

    def query(self, cypher: str, **parameters: object) -> pa.Table:
        """Run a query whose `%s` is the condition that keeps `n` in scope."""
        within = "true" if self.video_ids is None else "n.asset_id IN $assets"
        return self.graph.query(cypher % within, {"assets": self.video_ids, **parameters})

    def named_files(self, question: str) -> tuple[list[str], str]:
        """The ids of the files that a question names, and the question without their names."""
        question = unicodedata.normalize("NFC", question)
        named: dict[str, list[str]] = {}
        folded = question.lower()
        for file in self.files:
            if file.id is not None and "." in file.name and file.name.lower() in folded:
                named.setdefault(file.name.lower(), []).append(file.id)
        ids: list[str] = []
        # The longest first, so that "old talk.mp4" does not name "talk.mp4" as well.
        for name in sorted(named, key=len, reverse=True):
            pattern = rf"(?<![\w.-]){re.escape(name)}(?!\w)"
            question, count = re.subn(pattern, "the video", question, flags=re.IGNORECASE)
            ids += named[name] if count else []
        return ids, question

    def named_entities(self, question: str, query: str) -> list[Entity]:
        """The entities that a question names, or that its query is."""
        ids = read_names(self.graph.query, question, read_query(query).topic).entity_ids
        return [
            Entity(**row) for row in self.graph.query(_ENTITIES, {"ids": list(ids)}).to_pylist()
        ]

    def totals(self) -> str:
        """How many files of each kind there are, and how long they last."""
        counts = []
        for kind in (*_KINDS.values(), "file"):
            if files := [file for file in self.files if file.kind == kind]:
                seconds = sum(file.duration for file in files)
                length = f" lasting {clock(seconds)} in all" if seconds else ""
                counts.append(f"{len(files)} {kind}{'s' * (len(files) > 1)}{length}")
        subject = "The library has" if self.video_ids is None else "The question is about"
        return f"{subject} {', '.join(counts) or 'no files'}."

    def catalogue(self) -> str:
        """The totals, the people and the files, in the order that is best to cut short."""
        files = sorted(self.files, key=lambda file: -file.duration)
        parts = [self.totals()]
        for kind in ("video", "sound file"):
            if len(alike := [file for file in files if file.kind == kind]) > 1:
                parts.append(f"The longest {kind} is {alike[0]}, and the shortest is {alike[-1]}.")
        if people := self.query(_PEOPLE)["name"].to_pylist():
            parts.append(one_line(f"Known people ({len(people)}): {', '.join(people)}."))
        return " ".join([*parts, listed(files)])


def listed(files: Iterable[File]) -> str:
    """A sentence that gives each file's kind and length."""
    names = "; ".join(map(str, files))
    return names and f"Files: {names}."
