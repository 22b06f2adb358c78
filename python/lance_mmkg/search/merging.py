"""Turning ranked nodes into moments."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from lance_mmkg.search import relevance
from lance_mmkg.search.moment import Moment
from lance_mmkg.search.ranking import Hit, Ranking
from lance_mmkg.search.screens import screen_text
from lance_mmkg.search.sounds import describe_sounds
from lance_mmkg.search.timeline import CLIP, FRAME, SPEECH, HitTimeline, Node, Surroundings, text_of

_LONGEST_GAP_SECONDS = 2.5
# Reading several hits' surroundings costs little more than one's, but some will have been taken.
_HITS_AT_ONCE = 8
_SPARE_HITS = 1


def best_moments(ranking: Ranking, count: int) -> Iterator[Moment]:
    """So many moments, best first. No node is in two."""
    taken: set[str] = set()
    for hit, around in _free_hits(ranking, taken, count):
        timeline = HitTimeline(ranking.graph, hit.id, around)
        best, nodes = timeline.hit, timeline.of_type(timeline.hit.type)
        alike = _alike(hit, timeline, around) if len(nodes) > 1 else set()
        at = nodes.index(best)
        before = _extension(best, nodes[:at][::-1], alike, taken)
        run = [*reversed(before), best, *_extension(best, nodes[at + 1 :], alike, taken)]
        if best.type == SPEECH:
            # A sound that begins in a lapse, such as music, may go on long after the last match.
            end = max(node.end for node in run if node == best or node.id in alike)
            run = [node for node in run if node.end <= end]
        moment = timeline.moment(run, best, relevance.to_score(hit.log_odds))
        if best.type == SPEECH and not best.text:
            sounds = describe_sounds(ranking.graph.query, moment.node_ids)
            moment = replace(moment, content=f"{sounds} {moment.content}".strip())
        taken.update(moment.node_ids, [best.id])
        if best.type != SPEECH and ranking.has_screen_text:
            time = (best.start + best.end) / 2 if best.type == CLIP else best.start
            lines = screen_text(ranking.graph.query, timeline.asset_id, time, time)
            unsaid = [line for line in lines if line.id != best.id]
            moment = replace(moment, content=f"{moment.content} {text_of(unsaid)}".strip())
            taken.update(line.id for line in lines)
        if best.type != SPEECH:
            # The rest of its clips would only repeat it, unless the thing comes back in them.
            again = alike.intersection(node.id for node in nodes) if best.type == FRAME else set()
            scenery = timeline.scenery(moment.timestamp_start, moment.timestamp_end)
            taken.update({node.id for node in scenery} - again)
        yield moment


def _free_hits(ranking: Ranking, taken: set[str], count: int) -> Iterator[tuple[Hit, Surroundings]]:
    """So many hits that are not `taken` when their turn comes, with their surroundings."""
    free = (hit for hit in ranking.hits(count) if hit.id not in taken)
    while count and (hits := list(islice(free, min(count + _SPARE_HITS, _HITS_AT_ONCE)))):
        for hit, around in zip(hits, ranking.surroundings([it.id for it in hits]), strict=True):
            if count and hit.id not in taken:
                count -= 1
                yield hit, around


def _alike(hit: Hit, timeline: HitTimeline, around: Surroundings) -> set[str]:
    """The nodes around a hit that match about as well, or beyond doubt, or fairly in its shot."""
    enough = min(hit.log_odds - relevance.ALIKE, relevance.ALIKE)
    alike = Ranking.reaching(around, enough)
    if enough > 0 and (shot := timeline.scenery(timeline.hit.start, timeline.hit.end)):
        alike |= Ranking.reaching(around, 0).intersection(node.id for node in shot)
    return alike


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
