"""Turning ranked nodes into moments."""

import heapq
from collections.abc import Iterator, Sequence

from lance_mmkg.search import relevance
from lance_mmkg.search.moment import Moment
from lance_mmkg.search.ranking import Hit, Ranking
from lance_mmkg.search.timeline import FRAME, SPEECH, Node, Timeline
from lance_mmkg.store import GraphStore

_LONGEST_GAP_SECONDS = 2.5


def best_moments(graph: GraphStore, rankings: Sequence[Ranking]) -> Iterator[Moment]:
    """Every moment, best first. No node is in two."""
    taken: set[str] = set()
    for hit in heapq.merge(*rankings, key=lambda hit: -hit.log_odds):
        if hit.id in taken:
            continue
        timeline = Timeline(graph, hit.id)
        best, nodes = timeline.hit, timeline.of_type(timeline.hit.type)
        alike = _alike(hit, timeline, rankings) if len(nodes) > 1 else set()
        at = nodes.index(best)
        before = _extension(best, nodes[:at][::-1], alike, taken)
        run = [*reversed(before), best, *_extension(best, nodes[at + 1 :], alike, taken)]
        moment = timeline.moment(run, best, relevance.to_score(hit.log_odds))
        taken.update(moment.node_ids)
        if best.type != SPEECH:
            # The rest of its clips would only repeat it, unless the thing comes back in them.
            again = alike.intersection(node.id for node in nodes) if best.type == FRAME else set()
            scenery = timeline.scenery(moment.timestamp_start, moment.timestamp_end)
            taken.update({node.id for node in scenery} - again)
        yield moment


def _alike(hit: Hit, timeline: Timeline, rankings: Sequence[Ranking]) -> set[str]:
    """The nodes around a hit that match about as well, or beyond doubt, or fairly in its shot."""
    enough = min(hit.log_odds - relevance.ALIKE, relevance.ALIKE)
    shot = {node.id for node in timeline.scenery(timeline.hit.start, timeline.hit.end)}
    return {
        near.id
        for ranking in rankings
        for near in ranking.around(timeline)
        if near.log_odds >= (min(enough, 0) if near.id in shot else enough)
    }


def _extension(best: Node, outwards: list[Node], alike: set[str], taken: set[str]) -> list[Node]:
    """The nodes on one side of the best that belong with it: alike ones, and brief lapses."""
    edge, length = best, 0
    for position, node in enumerate(outwards):
        gap = max(node.start - edge.end, edge.start - node.end)
        next_frame = best.type == FRAME and position == length
        if node.id in taken or (gap > _LONGEST_GAP_SECONDS and not next_frame):
            break
        if node.id in alike:
            edge, length = node, position + 1
    return outwards[:length]
