"""Patterns in time, beside DuckDB's range joins on the same rows in tables of its own."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from lance_mmkg import MediaGraph
from suite import Question, Side, Suite

FRAMES, VIDEO_SECONDS = 400_000, 1000
LAUGH = "(l:AudioSegment)-[:CONTAINS]->(:Sound {name: 'laughter'})"
TEN_SECONDS_AFTER = "f.start_time BETWEEN s.end_time AND s.end_time + INTERVAL 10 SECOND"
NO_LAUGH = """NOT EXISTS (FROM laughs l WHERE {same}
    l.start_time <= f.start_time AND f.start_time < l.end_time)"""


def questions(is_one_asset: bool) -> list[Question]:
    def same(a: str, b: str) -> str:
        # Given an equality DuckDB joins by hash, which on one asset would try every pair.
        return "" if is_one_asset else f"{a}.asset_id = {b}.asset_id AND"

    no_laugh = NO_LAUGH.format(same=same("l", "f"))
    return [
        Question(
            "Frames during speech",
            "MATCH (s:AudioSegment), (f:Frame) WHERE temporal_overlaps(s, f) RETURN count(*)",
            f"""SELECT count(*) FROM segments s JOIN frames f ON {same("s", "f")}
            s.start_time <= f.start_time AND f.start_time < s.end_time""",
        ),
        Question(
            "Speech that overlaps a clip",
            "MATCH (c:Clip), (s:AudioSegment) WHERE temporal_overlaps(c, s) RETURN count(*)",
            f"""SELECT count(*) FROM clips c JOIN segments s ON {same("c", "s")}
            s.start_time < c.end_time AND c.start_time < s.end_time""",
        ),
        Question(
            "Frames within 10 s after any speech",
            """MATCH (s:AudioSegment), (f:Frame) WHERE 0 <= temporal_gap(s, f) <= 10
            RETURN count(*)""",
            f"""SELECT count(*) FROM segments s JOIN frames f
            ON {same("s", "f")} {TEN_SECONDS_AFTER}""",
        ),
        Question(
            "Frames with no laughter",
            f"""MATCH (f:Frame) WHERE NOT EXISTS {{ MATCH {LAUGH} WHERE temporal_overlaps(l, f) }}
            RETURN count(*)""",
            f"SELECT count(*) FROM frames f WHERE {no_laugh}",
        ),
        Question(
            "Frames after the last laugh",
            f"""MATCH (f:Frame) WHERE NOT EXISTS {{ MATCH {LAUGH} WHERE temporal_gap(f, l) >= 0 }}
            RETURN count(*)""",
            f"""SELECT count(*) FROM frames f
            ASOF ANTI JOIN laughs l ON {same("l", "f")} f.end_time <= l.start_time""",
        ),
        Question(
            "Within 10 s of a word, with no laughter",
            f"""MATCH (s:AudioSegment), (f:Frame)
            WHERE s.text = 'word 7' AND 0 <= temporal_gap(s, f) <= 10
            AND NOT EXISTS {{ MATCH {LAUGH} WHERE temporal_overlaps(l, f) }} RETURN s.id, f.id""",
            f"""SELECT s.id, f.id FROM segments s JOIN frames f
            ON {same("s", "f")} {TEN_SECONDS_AFTER} WHERE s.text = 'word 7' AND {no_laugh}""",
        ),
    ]


def _nodes(
    kind: str, starts: np.ndarray, lengths: np.ndarray | int, asset_seconds: int
) -> pa.Table:
    """`starts` run on through one asset after another."""
    assets, offsets = np.divmod(starts, asset_seconds)
    return pa.table(
        {
            "id": [f"{kind}-{number}" for number in range(len(starts))],
            "type": pa.repeat(kind, len(starts)),
            "asset_id": [f"{asset:036.0f}" for asset in assets],
            "start_time": offsets,
            "end_time": offsets + lengths,
        }
    )


def _suite(folder: Path, seconds: int, asset_seconds: int) -> Suite:
    """A frame each second. One segment in 20 is a laugh, and the first lasts its whole asset."""
    random, every_second = np.random.default_rng(3), np.arange(seconds, dtype=float)
    lengths = random.integers(2, 20, len(every_second[::5])) / 4
    lengths[0] = asset_seconds
    segments = _nodes("AUDIO_SEGMENT", every_second[::5] + 0.5, lengths, asset_seconds)
    words = random.integers(500, size=len(segments))
    segments = segments.append_column("text", [[f"word {word}" for word in words]])
    laughs = segments[1:].filter(random.random(len(segments) - 1) < 0.05)["id"]
    frames = _nodes("IMAGE", every_second, 0, asset_seconds)
    clips = _nodes("VIDEO_CLIP", every_second[::8], 8, asset_seconds)
    media = pa.concat_tables([frames, clips, segments], promote_options="default")

    graph, peer = MediaGraph.create(folder / "library", embedding_dim=2), duckdb.connect()
    graph.append(
        media.sort_by([("asset_id", "ascending"), ("start_time", "ascending")]),
        semantic_edges=[
            {"source_id": laugh, "target_id": "laughter", "type": "CONTAINS"}
            for laugh in laughs.to_pylist()
        ],
        entities=[{"id": "laughter", "type": "SOUND", "name": "laughter"}],
    )
    peer.register("stored", graph.table("MediaNodes").to_table(media.column_names))
    peer.register("laughing", pa.table({"id": laughs}))
    for name, kind in {
        "frames": "IMAGE",
        "clips": "VIDEO_CLIP",
        "segments": "AUDIO_SEGMENT",
    }.items():
        peer.execute(f"CREATE TABLE {name} AS FROM stored WHERE type = '{kind}'")
    peer.execute("CREATE TABLE laughs AS FROM segments SEMI JOIN laughing USING (id)")
    return Suite(
        questions(asset_seconds == seconds),
        Side(lambda question: graph.query(question.cypher)),
        {"DuckDB": Side(lambda question: peer.sql(question.peer).to_arrow_table())},
    )


def build(folder: Path, scale: float) -> Suite:
    return _suite(folder, int(FRAMES * scale), VIDEO_SECONDS)


def build_one_recording(folder: Path, scale: float) -> Suite:
    return _suite(folder, int(FRAMES * scale), int(FRAMES * scale))
