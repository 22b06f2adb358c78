"""The kinds of evidence that a question can call for, each as much as there is room for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from lance_mmkg.agent import questions
from lance_mmkg.agent.evidence import Evidence, Footage, Picture, in_parts, ranked, spread
from lance_mmkg.agent.library import Entity, File, Library
from lance_mmkg.agent.questions import Direction
from lance_mmkg.agent.times import NamedTime
from lance_mmkg.search import Moment, search
from lance_mmkg.search.moment import clock
from lance_mmkg.search.relevance import LIKELY
from lance_mmkg.search.timeline import CLIP, FRAME, SPEECH, Node
from lance_mmkg.store import GraphStore

FLASHBACK_SECONDS = 5
MOST_SECTIONS = 12

_AROUND_SECONDS = 2
_SECTION_SECONDS = 60
_LONGEST_GAP_SECONDS = 2.5
_MOMENTS_TO_FIND_THE_FIRST = 20
# A moment of another file that is this many times more doubtful than the best only distracts.
_DOUBT_FACTOR = 5
# Steps this small keep a whole run of frames ahead of every other picture.
_ALL_FIRST = 1e-6
_LINKED = """
    MATCH (n:Media)-[r]->(:Entity {id: $id}) WHERE %s
    RETURN DISTINCT n.id, n.type, n.start_time, n.end_time, n.text, n.asset_id, type(r) AS edge
    ORDER BY n.asset_id, n.start_time"""


class _Run(NamedTuple):
    asset_id: str | None
    nodes: list[Node]


def matches(library: Library, query: str, count: int, *, weak: bool = False) -> list[Evidence]:
    """Up to `count` seen and `count` spoken moments that are about the query, best first.

    With `weak`, the best are given even if none is likely.
    """
    found = [
        moment
        for visual in (True, False)
        for moment in search(library.graph, query, count, visual, not visual, library.video_ids)
    ]
    found.sort(key=lambda moment: -moment.score)
    evidence: list[Evidence] = []
    for moment in found:
        far_weaker = 1 - moment.score > _DOUBT_FACTOR * (1 - found[0].score)
        if moment.score >= LIKELY and not (far_weaker and moment.video_id != found[0].video_id):
            evidence.append(_of_moment(library.graph, moment, len(evidence)))
    if weak and not evidence:
        weakest = [_of_moment(library.graph, moment, 1) for moment in found[:2]]
        return [replace(item, relation=", a weak match", is_background=True) for item in weakest]
    return evidence


def at_time(
    graph: GraphStore, file: File, time: NamedTime, direction: Direction | None
) -> Evidence | None:
    """What is seen and said at a time in a file, if it lasts that long."""
    start, end = first, last = time.within(file.duration)
    if start > file.duration:
        return None
    if start == end:
        start -= FLASHBACK_SECONDS if direction == "before" else _AROUND_SECONDS
        end += FLASHBACK_SECONDS if direction == "after" else _AROUND_SECONDS
    footage = Footage(graph, file.id, start, end)
    frames, lines = footage.frames(start, end), footage.lines(start, end)
    if not (run := frames or [line.node for line in lines] or footage.during(SPEECH, start, end)):
        return None
    if first == last:
        order = sorted(frames, key=lambda frame: abs(frame.start - first))
    else:
        order = _ends_first(frames[::-1] if time.from_the_end else frames)
    evidence = footage.evidence(footage.source(run), ranked(order, 0, _ALL_FIRST), lines)
    asked = f"around {clock(first)}" if first == last else f"from {clock(first)} to {clock(last)}"
    return replace(evidence, relation=f", {asked}")


def appearances(library: Library, entity: Entity, count: int) -> list[Evidence]:
    """Where an entity is seen, heard and mentioned: up to `count` stretches of each, in order."""
    rows = library.query(_LINKED, id=entity.id).to_pylist()
    # A clip only sums up its frames' links.
    framed = {row["n.asset_id"] for row in rows if row["n.type"] == FRAME}
    kinds: dict[str, list[_Run]] = {"seen": [], "heard": [], "mentioned": []}
    for row in rows:
        if row["n.type"] != CLIP or row["n.asset_id"] not in framed:
            kind = "heard" if row["n.type"] == SPEECH else "seen"
            kind = "mentioned" if row["edge"] == "MENTIONED" else kind
            kinds[kind].append(_Run(row["n.asset_id"], [Node.from_row(row)]))
    evidence = []
    for kind, singles in kinds.items():
        for place, (asset_id, nodes) in enumerate(_merged(singles, count)):
            footage = Footage(library.graph, asset_id, nodes[0].start, nodes[-1].end)
            moment = footage.source([node for node in nodes if node.type == nodes[0].type])
            frames = [node for node in nodes if node.type == FRAME]
            frames = frames or footage.frames(moment.timestamp_start, moment.timestamp_end)
            first = 1 + place / count if place or kind != "seen" else 0
            item = footage.evidence(moment, ranked(spread(frames), first))
            evidence.append(replace(item, relation=f", where {entity.name} is {kind}"))
    return evidence


def overview(graph: GraphStore, files: Sequence[File], sections: int) -> list[Evidence]:
    """All that is said in some files, and frames from all over them, in a few sections."""
    evidence = []
    for file in files:
        footage = Footage(graph, file.id)
        frames, lines = footage.of_type(FRAME), footage.lines(0, float("inf"))
        pictures = {picture.id: picture for picture in ranked(spread(frames), 1.5)}
        count = max(min(sections // len(files), round(file.duration / _SECTION_SECONDS)), 1)
        starts = [
            part[0].start for part in in_parts([line.node for line in lines] or frames, count)
        ]
        for start, end in pairwise([-float("inf"), *starts[1:], float("inf")]):
            own = [frame for frame in frames if start <= frame.start < end]
            said = [line for line in lines if start <= line.node.start < end]
            if run := own or [line.node for line in said]:
                shown = [pictures[frame.id] for frame in own]
                evidence.append(footage.evidence(footage.source(run), shown, said))
    return evidence


def first_sight(graph: GraphStore, query: str, best: Moment) -> Evidence:
    """The first moment in its file that shows what the best one does, by its first frame."""
    first = best
    if best.video_id is not None:
        found = search(graph, query, _MOMENTS_TO_FIND_THE_FIRST, True, False, [best.video_id])
        clearly = max(min(0.9, best.score - 0.15), LIKELY)
        for moment in sorted(found, key=lambda moment: -moment.timestamp_start):
            # A thing is harder to tell as it comes into view.
            leads_in = moment.timestamp_end >= first.timestamp_start - 1 and moment.score >= LIKELY
            if moment.timestamp_start < first.timestamp_start and (
                leads_in or moment.score >= clearly
            ):
                first = moment
    return _of_moment(graph, first, 0)


def flashback(
    graph: GraphStore, anchor: Evidence, question: str, direction: Direction
) -> list[Evidence]:
    """The anchor, and then all that is seen and said in the seconds before or after it."""
    moment = anchor.moment
    first, last = moment.timestamp_start, moment.timestamp_end
    footage = Footage(graph, moment.video_id, first, last)
    own = [frame for frame in footage.of_type(FRAME) if frame.id in moment.node_ids]
    event = next((frame.start for frame in own if frame.id == moment.chunk_id), None)
    if own and questions.asks_for_first(question):
        event = first = last = own[0].start
        anchor = replace(
            anchor, pictures=[Picture(own[0].id, event, 0), *anchor.demoted().pictures]
        )
    if direction == "before":
        start, end = first - FLASHBACK_SECONDS, first if event is None else event
    else:
        start, end = last if event is None else event, last + FLASHBACK_SECONDS
    edge = end if direction == "before" else start
    frames = [frame for frame in footage.frames(start, end) if start <= frame.start != event]
    lines = footage.lines(start, end)
    if moment.video_id is None or not (run := frames or [line.node for line in lines]):
        return [anchor]
    order = _ends_first(frames[::-1] if direction == "before" else frames)
    pictures = ranked(order, _ALL_FIRST, _ALL_FIRST)
    around = footage.evidence(footage.source(run, moment.score), pictures, lines)
    return [anchor, replace(around, relation=f", the seconds {direction} {clock(edge)}")]


def _of_moment(graph: GraphStore, moment: Moment, place: int) -> Evidence:
    """A search result with its best frame first, and then its others."""
    span = moment.timestamp_start, moment.timestamp_end
    footage = Footage(graph, moment.video_id, *span)
    if moment.video_id is None:
        footage.nodes = [node for node in footage.nodes if node.id in moment.node_ids]
    best = [frame for frame in footage.of_type(FRAME) if frame.id == moment.frame_id]
    others = [frame for frame in footage.during(FRAME, *span) if frame not in best]
    pictures = ranked(best, place and 1 + place / 100) + ranked(spread(others), 2 + place)
    return footage.evidence(moment, pictures)


def _ends_first(frames: Sequence[Node]) -> list[Node]:
    return list(dict.fromkeys([*frames[:1], *frames[-1:], *spread(frames[1:-1])]))


def _merged(singles: Sequence[_Run], count: int) -> list[_Run]:
    """Runs of nodes, across as long a pause as it takes to leave no more than `count`."""
    pauses = sorted(
        after.nodes[0].start - before.nodes[0].end
        for before, after in pairwise(singles)
        if before.asset_id == after.asset_id
    )
    files = len(singles) - len(pauses)
    spare = max(count - files, 0)
    longest = max([_LONGEST_GAP_SECONDS, *pauses[: max(len(pauses) - spare, 0)]])
    runs: list[_Run] = []
    for asset_id, alike in groupby(singles, lambda single: single.asset_id):
        for place, (_, (node,)) in enumerate(alike):
            if not place or node.start - runs[-1].nodes[-1].end > longest:
                runs.append(_Run(asset_id, []))
            runs[-1].nodes.append(node)
    return runs[:count]
