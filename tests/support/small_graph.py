"""The small graph that the query cases run on."""

from datetime import datetime, timedelta

import pyarrow as pa
from lance_mmkg import GraphConfig

VECTOR = pa.list_(pa.float32(), 3)


def _clips(prefix):
    times = [datetime(2026, 1, 1) + timedelta(seconds=2 * n) for n in range(6)]
    kinds = ["VIDEO_CLIP", "VIDEO_CLIP", "IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT"]
    ids = [f"{prefix}{n}" for n in range(1, 6)]
    return pa.table(
        {
            "id": ids,
            "type": pa.array(kinds, pa.dictionary(pa.int8(), pa.utf8())),
            "blob_data": pa.array([f"B{key}".encode() for key in ids], pa.large_binary()),
            "embedding": pa.array(
                [[1, 0, 0], [0.9, 0.1, 0], [0, 1, 0], [0, 0, 1], [-1, 0, 0]], VECTOR
            ),
            "start_time": times[:-1],
            "end_time": times[1:],
            "metadata": [{"codec": ["h264", "vp9"][n % 2], "width": 640 + n} for n in range(5)],
            "title": ["50% off", "500 cars", "a_b", "axb", None],
            "score": [1, 2, 2, None, 5],
        }
    )


def _edges(text, **properties):
    pairs = [pair.split(">") for pair in text.split()]
    return pa.table({"_src": [p[0] for p in pairs], "_dst": [p[1] for p in pairs], **properties})


NODES = {
    "Clip": _clips("c"),
    "VideoClip": _clips("v"),
    "Person": pa.table(
        {"id": ["p1", "p2", "p3"], "name": ["CEO", "O'Neil", "C:\\x"], "age": [50, 30, None]}
    ),
    "Vec": pa.table(
        {"id": ["ok", "zero", "null"], "embedding": pa.array([[1, 0, 0], [0, 0, 0], None], VECTOR)}
    ),
    "Big": pa.table({"id": [f"b{n}" for n in range(25)]}),
}
EDGES = {
    "NEXT_SCENE": _edges("c1>c2 c2>c3 c3>c4 c4>c5", w=[1, 2, 1, 1]),
    "SIM": _edges("c1>c2 c2>c1"),
    "CONTAINS": _edges("c1>p1 c2>p1 c2>p2 c4>p2"),
    "SHOWS": _edges("v1>p1 v2>p1 v3>p1"),
    "APPEARS_IN": _edges("p1>c1 p1>c2 p2>c2 p2>c4"),
    "CHAIN": _edges(" ".join(f"b{n}>b{n + 1}" for n in range(24))),
}
TABLES = NODES | EDGES


def config_of(labels, edge_types=()):
    """Labels identified by `id`, and edge types that run from `_src` to `_dst`."""
    builder = GraphConfig.builder()
    for label in labels:
        builder = builder.with_node_label(label, "id")
    for edge_type in edge_types:
        builder = builder.with_relationship(edge_type, "_src", "_dst")
    return builder.build()


CONFIG = config_of(NODES, EDGES)


def rows_of(table):
    """A result as a list of lists."""
    return [list(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)]
