"""The room that a moment gets at each end, which never cuts a word in two."""

import numpy as np

from lance_mmkg.search.timeline import SPEECH, Node, Timeline
from lance_mmkg.store import GraphStore

ROOM_SECONDS = 0.25
REACH_SECONDS = 0.75
"""How far an end that lies in the middle of speech may move to find a pause."""

# Longer than the silence inside a "p" or a "t".
_PAUSE_SECONDS = 0.08
_AT_THE_EDGE = 0.002


def with_room(
    graph: GraphStore, timeline: Timeline, start: float, end: float
) -> tuple[float, float]:
    """The times to cut at: a little outside these, and between words."""
    speech = [node for node in timeline.of_type(SPEECH) if node.text]
    return _moved(graph, speech, start, -1), _moved(graph, speech, end, 1)


def _moved(graph: GraphStore, speech: list[Node], time: float, outward: int) -> float:
    for node in speech:
        if node.start + _AT_THE_EDGE < time < node.end - _AT_THE_EDGE:
            return _pause_in(graph, node, time, outward)
    gaps = [node.start - time if outward > 0 else time - node.end for node in speech]
    return time + outward * min([ROOM_SECONDS, *(gap for gap in gaps if gap >= -_AT_THE_EDGE)])


def _pause_in(graph: GraphStore, speech: Node, time: float, outward: int) -> float:
    """The sentence's own edge if that is near, or else its quietest instant within reach."""
    from lance_mmkg.media.sound import SAMPLE_RATE, read_samples

    edge = speech.end if outward > 0 else speech.start
    if abs(edge - time) <= REACH_SECONDS:
        return edge
    (wav,) = graph.payloads([speech.id])
    first = min(time, time + outward * REACH_SECONDS) - speech.start
    samples = read_samples(wav)[round(first * SAMPLE_RATE) :] if wav else np.zeros(0)
    samples, width = (
        samples[: round(REACH_SECONDS * SAMPLE_RATE)],
        round(_PAUSE_SECONDS * SAMPLE_RATE),
    )
    if len(samples) <= width:
        return time + outward * ROOM_SECONDS
    energy = np.convolve(np.square(samples), np.ones(width), "valid")
    return speech.start + first + (int(energy.argmin()) + width / 2) / SAMPLE_RATE
