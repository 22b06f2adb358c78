"""Small made-up assets, for tests of the store that need no real media."""

import hashlib
import zlib

import numpy as np

DIM = 8


def payload(node_id, size=200):
    return hashlib.shake_128(node_id.encode()).digest(size)


def asset(name, frames=3, size=200, dim=DIM):
    """The arguments of `append` for one clip, its frames and a person in it."""
    ids = [f"{name}-f{n}" for n in range(frames)]
    clip = f"{name}-clip"
    vectors = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(frames + 1, dim))
    return {
        "media": {
            "id": [*ids, clip],
            "type": ["IMAGE"] * frames + ["VIDEO_CLIP"],
            "blob_data": [payload(id_, size) for id_ in [*ids, clip]],
            "embedding": vectors,
            "start_time": [*map(float, range(frames)), 0.0],
            "end_time": [*map(float, range(frames)), float(frames)],
            "asset_id": [name] * (frames + 1),
        },
        "temporal_edges": {
            "source_id": ids[:-1] + ids,
            "target_id": ids[1:] + [clip] * frames,
            "type": ["NEXT_FRAME"] * (frames - 1) + ["PART_OF"] * frames,
        },
        "semantic_edges": [{"source_id": clip, "target_id": f"{name}-p", "type": "APPEARS_IN"}],
        "entities": [{"id": f"{name}-p", "type": "PERSON", "name": f"Person {name}"}],
        "assets": [{"id": name, "name": f"{name}.mp4", "content_hash": f"hash-{name}"}],
    }


def column(graph, table, name):
    return graph.table(table).to_table([name])[name].to_pylist()


def assert_holds(graph, names, frames=3, size=200):
    """The graph holds exactly these assets, each whole and with its own bytes."""
    parts = [asset(name, frames, size) for name in names]
    ids = [id_ for part in parts for id_ in part["media"]["id"]]
    assert sorted(column(graph, "Assets", "id")) == sorted(names)
    assert sorted(column(graph, "MediaNodes", "id")) == sorted(ids)
    assert graph.payloads(ids) == [payload(id_, size) for id_ in ids]
    assert graph.table("TemporalEdges").count_rows() == (2 * frames - 1) * len(names)
    assert graph.table("SemanticEdges").count_rows() == len(names)
    assert graph.check().problems == []
