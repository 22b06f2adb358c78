"""Choosing the moments of a supercut by searching for them."""

from collections.abc import Sequence

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.search import MAX_TOP_K, Moment, search
from lance_mmkg.search.relevance import LIKELY
from lance_mmkg.store import GraphStore


def pick_moments(
    graph: GraphStore, texts: Sequence[str], per_text: int = 3
) -> dict[str, list[Moment]]:
    """Up to `per_text` likely matches for each text, best first. No time is picked twice.

    A text gets photos and sound files only if no video matches it. One that nothing matches is
    left out.
    """
    if not 1 <= per_text <= MAX_TOP_K:
        raise InvalidInputError(
            f"the number of moments for each text is {per_text}; expected 1 to {MAX_TOP_K:,}"
        )
    graph = graph.snapshot()
    filmed = graph.query("MATCH (c:Clip) RETURN DISTINCT c.asset_id AS id")["id"].to_pylist()

    def likely(text: str, video_ids: list[str] | None) -> list[Moment]:
        # What is both shown and said is found twice.
        found = search(graph, text, min(2 * per_text, MAX_TOP_K), video_ids=video_ids)
        return [moment for moment in found if moment.score >= LIKELY]

    picks: dict[str, list[Moment]] = {}
    for text in dict.fromkeys(texts):
        for moment in likely(text, list(filter(None, filmed))) or likely(text, None):
            own = picks.setdefault(text, [])
            earlier = (other for moments in picks.values() for other in moments)
            if len(own) < per_text and not any(_repeats(moment, other) for other in earlier):
                own.append(moment)
    return picks


def _repeats(moment: Moment, other: Moment) -> bool:
    """Whether most of it is in the other."""
    if moment.video_id is None or moment.video_id != other.video_id:
        return moment.chunk_id == other.chunk_id
    start, end = moment.timestamp_start, moment.timestamp_end
    shared = min(end, other.timestamp_end) - max(start, other.timestamp_start)
    return shared >= (end - start) / 2
