"""Rows such as the enrichers write, for the server's library of bikes.mp4.

Its cuts are at 1.2, 3.04, 5.48, 7.48 and 9.68 seconds.
"""

from support.searching import node
from support.server import MARKUP

BOX = {"x": 0.25, "y": 0.5, "width": 0.5, "height": 0.25}


def add_knowledge(graph, video_id):
    """Ada is seen in the third scene, and speaks. MARKUP is seen in the fifth, and has a face."""
    graph.tag("Ada", video_id=video_id, start=3.04, end=5.48)
    graph.tag(MARKUP, video_id=video_id, start=7.48, end=9.68)
    frames = graph.query(
        "MATCH (f:Frame) WHERE 5.48 <= f.start_time < 7.48 "
        "RETURN f.id AS id, toFloat(f.start_time) AS time ORDER BY time"
    ).to_pylist()
    # One line lasts, as ingest stores it, and the other is given for each frame.
    regions = {"taxi": (frames[0], 7.48, "TAXI", BOX | {"y": 0.1})}
    regions |= {f"line-1-{n}": (it, it["time"], MARKUP, BOX) for n, it in enumerate(frames)}
    graph.append(
        media=[
            node("laugh-1", "AUDIO_SEGMENT", 4, 5, video_id),
            node("laugh-2", "AUDIO_SEGMENT", 5, 5.5, video_id),
            node("face", "FACE", frames[0]["time"], frames[0]["time"], video_id)
            | {"box": BOX, "confidence": 0.9},
            *(
                node(id_, "SCREEN_TEXT", frame["time"], end, video_id, text=text) | {"box": box}
                for id_, (frame, end, text, box) in regions.items()
            ),
        ],
        entities=[{"id": "laughter", "type": "SOUND", "name": "laughter"}],
        temporal_edges=[
            _edge("face", "PART_OF", frames[0]["id"]),
            *(_edge(id_, "PART_OF", frame["id"]) for id_, (frame, *_) in regions.items()),
        ],
        semantic_edges=[
            _edge("budget", "SPOKEN_BY", graph.resolve_entity("Ada")),
            _edge("face", "DEPICTS", graph.resolve_entity(MARKUP)),
            _edge("laugh-1", "CONTAINS", "laughter"),
            _edge("laugh-2", "CONTAINS", "laughter"),
        ],
    )


def _edge(source_id, type, target_id):
    return {"source_id": source_id, "type": type, "target_id": target_id}
