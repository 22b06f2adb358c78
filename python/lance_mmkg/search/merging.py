"""Turning ranked nodes into moments."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain

from lance_mmkg.search import relevance
from lance_mmkg.search.moment import Moment
from lance_mmkg.search.ranking import Ranking
from lance_mmkg.search.timeline import SPEECH, Node, Timeline
from lance_mmkg.store import GraphStore

_LONGEST_GAP_SECONDS = 3


def best_moments(graph: GraphStore, rankings: Sequence[Ranking]) -> Iterator[Moment]:
    """Every moment, best first. No node is in two, and no clip is shown by two."""
    taken: set[str] = set()
    for hit in heapq.merge(*rankings, key=lambda hit: -hit.log_odds):
        if hit.id in taken:
            continue
        timeline = Timeline(graph, hit.id)
        around = chain.from_iterable(r.around(timeline) for r in rankings if timeline.nodes[1:])
        alike = {near.id for near in around if near.log_odds >= hit.log_odds - relevance.ALIKE}
        run = _run_through(timeline.hit, timeline.of_type(timeline.hit.type), alike - taken)
        moment = timeline.moment(run, timeline.hit, relevance.to_score(hit.log_odds))
        taken.update(moment.node_ids)
        if timeline.hit.type != SPEECH:
            shown = timeline.scenery(moment.timestamp_start, moment.timestamp_end)
            taken.update(node.id for node in shown)
        yield moment


def _run_through(best: Node, nodes: list[Node], alike: set[str]) -> list[Node]:
    """The unbroken run of alike nodes that holds the best one."""

    def continues(earlier: int, joining: int) -> bool:
        gap = nodes[earlier + 1].start - nodes[earlier].end
        return nodes[joining].id in alike and gap <= _LONGEST_GAP_SECONDS

    first = last = nodes.index(best)
    while first > 0 and continues(first - 1, first - 1):
        first -= 1
    while last + 1 < len(nodes) and continues(last, last + 1):
        last += 1
    return nodes[first : last + 1]
