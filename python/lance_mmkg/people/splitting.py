"""Cutting a speech segment in which the speaker changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa

from lance_mmkg.models.whisper import Word
from lance_mmkg.store.additions import Additions
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.payloads import read_columns
from lance_mmkg.store.references import naming
from lance_mmkg.store.removal import Deletion
from lance_mmkg.store.schema import EDGE_TABLES, ENTITIES, MEDIA, TAG_ORIGIN, own_columns
from lance_mmkg.store.snapshot import Snapshot
from lance_mmkg.store.updates import Update

_UNSPACED = "\u0e00-\u0eff\u3001-\u9fff\uff00-\uffef"
_GAP = re.compile(rf"(?<=\S)(?<!\s-)(?<!^-)\s+(?=\S)|(?<=[{_UNSPACED}])(?=\w)")
# Words' times are rough. These are how much further, in seconds, a cut will go to follow a mark.
_PULLS = ((re.compile(r"[.?!\u3002\uff01\uff1f]\W?$"), 0.7), (re.compile(r"[,;:\uff0c]$"), 0.3))


def split_text(
    text: str, words: Sequence[Word], changes: Sequence[float], length: float
) -> list[str]:
    """What is said before each change, and after the last. A turn with no word gets "".

    `words` are what Whisper hears in those `length` seconds, and may differ from `text`.
    """
    heard = "".join(word.text for word in words)
    steps = (np.linspace(word.start, word.end, len(word.text), endpoint=False) for word in words)
    times = [time for each in steps for time in each]
    blocks = SequenceMatcher(None, text.lower(), heard.lower(), False).get_matching_blocks()
    known = [(a + n, times[b + n]) for a, b, size in blocks if size > 2 for n in range(size)]
    if len(known) < min(len(text), len(heard)) / 2:
        known = []  # It is a translation or a summary, and what matches does so by chance.
    places, seconds = zip((-1, 0.0), *known, (len(text), length), strict=True)
    gaps = {0: 0.0, len(text): length}
    for gap in _GAP.finditer(text):
        gaps[gap.start()] = float(np.interp(gap.start() - 0.5, places, seconds))

    def cut_for(change: float) -> int:
        def distance(gap: int) -> float:
            pull = max((far for mark, far in _PULLS if mark.search(text[:gap])), default=0)
            return abs(gaps[gap] - change) - (pull if gap < len(text) else 0)

        return min(gaps, key=distance)

    cuts = sorted(map(cut_for, changes))
    return [text[a:b].strip() for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@dataclass(frozen=True)
class Splitting:
    """The step that deletes stored segments, whose parts take over their edges and columns."""

    parts: dict[str, dict[str, str]]
    """By a segment's id, the id and the text of each of its parts."""

    def apply(self, draft: Draft) -> None:
        base = draft.current
        edges = {table: [self._edges(base, table)] for table in EDGE_TABLES}
        Additions(links={name: each for name, each in edges.items() if len(each[0])}).apply(draft)
        if own := own_columns(MEDIA, base.table(MEDIA).schema):
            rows = read_columns(base, MEDIA, "id", pa.array(list(self.parts)), own)
            heirs = [
                (n, p) for n, id_ in enumerate(rows["id"].to_pylist()) for p in self.parts[id_]
            ]
            update = Update(MEDIA)
            update.add(_inherited(rows, "id", heirs), dict.fromkeys(own))
            update.apply(draft)
        Deletion(list(self.parts), MEDIA).apply(draft)

    def _edges(self, base: Snapshot, table: str) -> pa.Table:
        columns, ids = base.table(table).schema.names, pa.array(list(self.parts))
        edges = naming(base, base.record.types, table, MEDIA, ids, *columns).select(columns)
        for end in ("source_id", "target_id"):
            rows = enumerate(edges.to_pylist())
            edges = _inherited(
                edges, end, [(n, p) for n, e in rows for p in self._heirs(base, e, end)]
            )
        return edges

    def _heirs(self, base: Snapshot, edge: dict, end: str) -> list[str]:
        if not (parts := self.parts.get(edge[end])):
            return [edge[end]]
        if edge["type"] == "PART_OF" and end == "source_id":
            return []  # Each part lies in the clips of its own time.
        if edge["type"] == "SPOKEN_BY":
            return [max(parts, key=lambda id_: len(parts[id_]))]
        if edge["type"] == "MENTIONED" and edge["origin"] != TAG_ORIGIN:
            name = base.rows(ENTITIES, "id", pa.array([edge["target_id"]]), ["name"])["name"][0]
            return [id_ for id_, text in parts.items() if str(name) in text] or list(parts)
        return list(parts)


def _inherited(rows: pa.Table, column: str, heirs: list[tuple[int, str]]) -> pa.Table:
    """For each place in `rows` and id, a copy of that row with the id in `column`."""
    rows = rows.take(pa.array([place for place, _ in heirs], pa.int64()))
    ids = pa.array([id_ for _, id_ in heirs], pa.string())
    return rows.set_column(rows.column_names.index(column), rows.field(column), ids)
