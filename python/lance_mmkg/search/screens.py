"""The text that is on screen in a moment."""

from collections.abc import Sequence

from lance_mmkg.query.search_models import RunQuery
from lance_mmkg.search.timeline import Node

_ANY = "MATCH (t:ScreenText) RETURN 1 LIMIT 1"
_SHOWN = """
    MATCH (t:ScreenText {asset_id: $asset})
    WHERE t.start_time <= $end AND t.end_time >= $start AND t.text <> ''
    RETURN t.id, t.type, toFloat(t.start_time), toFloat(t.end_time), t.text
    ORDER BY t.start_time, t.box.y, t.box.x"""
# A line is part of the first frame that shows it. Nodes with no asset have no later frames.
_IN_FRAMES = """
    MATCH (t:ScreenText)-[:PART_OF]->(f:Frame) WHERE f.id IN $ids RETURN t.id
    UNION MATCH (f:Frame), (t:ScreenText)
    WHERE f.id IN $ids AND f.asset_id IS NOT NULL AND temporal_overlaps(f, t) RETURN t.id"""


def has_screen_text(run: RunQuery) -> bool:
    """Whether the graph has any."""
    return bool(run(_ANY, {}).num_rows)


def screen_text(run: RunQuery, asset_id: str | None, start: float, end: float) -> list[Node]:
    """The lines that an asset shows in a span, as they appear and from the top down."""
    rows = run(_SHOWN, {"asset": asset_id, "start": start, "end": min(end, 1e11)})
    return shown_during(list(map(Node, *rows.to_pydict().values())), start, end)


def shown_during(lines: Sequence[Node], start: float, end: float) -> list[Node]:
    """Those of some lines that are on screen in a span, which may be an instant."""
    return [line for line in lines if line.overlaps(start, end)]


def with_screen_text(run: RunQuery, node_ids: list[str]) -> list[str]:
    """Some nodes, and the lines that are on screen in the frames among them."""
    if not has_screen_text(run):
        return node_ids
    return node_ids + run(_IN_FRAMES, {"ids": node_ids})[0].to_pylist()
