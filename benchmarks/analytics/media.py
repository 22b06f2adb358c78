"""Questions about a whole media library, beside DuckDB on the same rows in tables of its own."""

from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import pyarrow as pa
from lance_mmkg import MediaGraph
from made_up_edges import skewed
from suite import Question, Side, Suite

SECONDS, CLIP_SECONDS, SPEECH_SECONDS = 1000, 8, 5
PEOPLE, OBJECTS, WORDS = 300, 80, 3000
SHOWS = "edges e JOIN entities o ON o.id = e.target_id AND e.type = 'CONTAINS'"
WITH_CAR = f"SELECT source_id FROM {SHOWS} WHERE o.name = 'object 7'"

QUESTIONS = [
    Question(
        "Frames for each object",
        "MATCH (f:Frame)-[:CONTAINS]->(o:Object) RETURN o.name, count(f)",
        f"SELECT o.name, count(*) FROM {SHOWS} JOIN frames f ON f.id = source_id GROUP BY o.name",
    ),
    Question(
        "People seen together",
        """MATCH (a:Person)<-[:APPEARS_IN]-(:Frame)-[:APPEARS_IN]->(b:Person) WHERE a.name < b.name
        RETURN a.name AS a, b.name AS b, count(*) AS n ORDER BY n DESC, a, b LIMIT 10""",
        """SELECT a.name AS a, b.name AS b, count(*) AS n
        FROM edges x JOIN edges y USING (source_id)
        JOIN entities a ON a.id = x.target_id JOIN entities b ON b.id = y.target_id
        WHERE x.type = 'APPEARS_IN' AND y.type = 'APPEARS_IN' AND a.name < b.name
        GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10""",
    ),
    Question(
        "A word said, then an object shown within 10 s",
        """MATCH (s:AudioSegment), (f:Frame)-[:CONTAINS]->(:Object {name: 'object 7'})
        WHERE s.text CONTAINS 'word12 ' AND f.asset_id = s.asset_id AND f.start_time >= s.end_time
        AND f.start_time <= s.end_time + duration({seconds: 10}) RETURN s.id, f.id""",
        f"""SELECT s.id, f.id FROM speech s JOIN frames f ON f.asset_id = s.asset_id
        AND f.start_time BETWEEN s.end_time AND s.end_time + INTERVAL 10 SECOND
        WHERE contains(s.text, 'word12 ') AND f.id IN ({WITH_CAR})""",
    ),
    Question(
        "Speech that overlaps a clip",
        """MATCH (c:Clip), (s:AudioSegment) WHERE s.asset_id = c.asset_id
        AND s.start_time < c.end_time AND s.end_time > c.start_time RETURN count(*)""",
        """SELECT count(*) FROM clips c JOIN speech s ON s.asset_id = c.asset_id
        AND s.start_time < c.end_time AND s.end_time > c.start_time""",
    ),
    Question(
        "Frames without a given object",
        """MATCH (f:Frame) WHERE NOT EXISTS { (f)-[:CONTAINS]->(:Object {name: 'object 7'}) }
        RETURN count(*)""",
        f"SELECT count(*) FROM frames ANTI JOIN ({WITH_CAR}) ON id = source_id",
    ),
    Question(
        "Seconds of speech in each video",
        """MATCH (s:AudioSegment)
        RETURN s.asset_id, sum((s.end_time - s.start_time).milliseconds) / 1000""",
        """SELECT asset_id, sum(epoch_ms(end_time) - epoch_ms(start_time)) // 1000
        FROM speech GROUP BY asset_id""",
    ),
    Question(
        "Videos in which each person appears",
        "MATCH (p:Person)<-[:APPEARS_IN]-(f:Frame) RETURN p.name, count(DISTINCT f.asset_id)",
        """SELECT p.name, count(DISTINCT f.asset_id) FROM edges e
        JOIN entities p ON p.id = target_id JOIN frames f ON f.id = source_id
        WHERE e.type = 'APPEARS_IN' GROUP BY p.name""",
    ),
    Question(
        "Objects seen with one person",
        """MATCH (:Person {name: 'person 3'})<-[:APPEARS_IN]-(:Frame)-[:CONTAINS]->(o:Object)
        RETURN o.name, count(*)""",
        f"""SELECT o.name, count(*) FROM {SHOWS} JOIN edges x USING (source_id)
        JOIN entities p ON p.id = x.target_id WHERE p.name = 'person 3' GROUP BY o.name""",
    ),
    Question(
        "The clips with the most objects",
        """MATCH (c:Clip)<-[:PART_OF]-(:Frame)-[:CONTAINS]->(:Object)
        RETURN c.id AS id, count(*) AS n ORDER BY n DESC, id LIMIT 10""",
        """SELECT t.target_id AS id, count(*) AS n FROM links t JOIN edges e USING (source_id)
        WHERE t.type = 'PART_OF' AND e.type = 'CONTAINS' GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10""",
    ),
    Question(
        "Sure detections, by object",
        """MATCH (:Frame)-[e:CONTAINS]->(o:Object) WHERE e.confidence > 0.9
        RETURN o.name, count(*), max(e.confidence)""",
        f"""SELECT o.name, count(*), max(confidence) FROM {SHOWS}
        WHERE confidence > 0.9::FLOAT GROUP BY o.name""",
    ),
    Question(
        "When each person first appears",
        "MATCH (p:Person)<-[:APPEARS_IN]-(f:Frame) RETURN p.name, min(f.start_time)",
        """SELECT p.name, min(f.start_time) FROM edges e JOIN entities p ON p.id = target_id
        JOIN frames f ON f.id = source_id WHERE e.type = 'APPEARS_IN' GROUP BY p.name""",
    ),
    Question(
        "An object that leaves the picture",
        """MATCH (o:Object {name: 'object 7'})<-[:CONTAINS]-(:Frame)-[:NEXT_FRAME]->(b:Frame)
        WHERE NOT (b)-[:CONTAINS]->(o) RETURN count(*)""",
        f"""WITH shown AS ({WITH_CAR}) SELECT count(*) FROM links t SEMI JOIN shown a
        ON a.source_id = t.source_id ANTI JOIN shown b ON b.source_id = t.target_id
        WHERE t.type = 'NEXT_FRAME'""",
    ),
]


def _ids(random: np.random.Generator, count: int) -> pa.Array:
    return pa.array([str(UUID(bytes=random.bytes(16))) for _ in range(count)])


def _nodes(random: np.random.Generator, kind: str, videos: int, step: int, length: int) -> pa.Table:
    starts = np.tile(np.arange(0, SECONDS, step, dtype=float), videos)
    assets = _ids(np.random.default_rng(9), videos).take(np.arange(videos).repeat(SECONDS // step))
    columns = {"id": _ids(random, len(starts)), "type": pa.repeat(kind, len(starts))}
    return pa.table(
        columns | {"asset_id": assets, "start_time": starts, "end_time": starts + length}
    )


def _edges(kind: str, sources: pa.ChunkedArray, targets: pa.ChunkedArray) -> pa.Table:
    return pa.table(
        {"source_id": sources, "target_id": targets, "type": pa.repeat(kind, len(sources))}
    )


def build_graph(folder: Path, frame_count: int) -> MediaGraph:
    random, videos = np.random.default_rng(2), frame_count // SECONDS
    frames = _nodes(random, "IMAGE", videos, 1, 0)
    clips = _nodes(random, "VIDEO_CLIP", videos, CLIP_SECONDS, CLIP_SECONDS)
    speech = _nodes(random, "AUDIO_SEGMENT", videos, SPEECH_SECONDS, SPEECH_SECONDS - 1)
    said = (WORDS * random.random((len(speech), 10)) ** 2).astype(int)
    speech = speech.append_column("text", [["".join(f"word{n} " for n in row) for row in said]])
    names = [f"person {n}" for n in range(PEOPLE)] + [f"object {n}" for n in range(OBJECTS)]
    kinds = ["PERSON"] * PEOPLE + ["OBJECT"] * OBJECTS
    entities = pa.table({"id": _ids(random, len(names)), "type": kinds, "name": names})

    def sightings(kind: str, first: int, count: int, per_frame: float) -> pa.Table:
        size = int(per_frame * len(frames))
        pairs = np.unique(
            random.integers(len(frames), size=size) << 32 | skewed(random, count, size)
        )
        seen = _edges(
            kind, frames["id"].take(pairs >> 32), entities["id"].take(first + (pairs & 0xFFFF))
        )
        return seen.append_column("confidence", [random.random(len(seen), np.float32)])

    numbers = np.arange(len(frames))
    followed = numbers[(numbers + 1) % SECONDS > 0]
    graph = MediaGraph.create(folder, embedding_dim=2)
    # As after ingest, each video's rows lie together.
    media = pa.concat_tables([frames, clips, speech], promote_options="default")
    graph.append(
        media.sort_by([("asset_id", "ascending"), ("start_time", "ascending")]),
        pa.concat_tables(
            [
                _edges("NEXT_FRAME", frames["id"].take(followed), frames["id"].take(followed + 1)),
                _edges("PART_OF", frames["id"], clips["id"].take(numbers // CLIP_SECONDS)),
            ]
        ),
        pa.concat_tables(
            [sightings("APPEARS_IN", 0, PEOPLE, 1.0), sightings("CONTAINS", PEOPLE, OBJECTS, 2.0)]
        ),
        entities,
    )
    return graph


def build(folder: Path, scale: float) -> Suite:
    graph, peer = build_graph(folder / "library", int(400_000 * scale)), duckdb.connect()
    columns = ["id", "type", "asset_id", "start_time", "end_time", "text"]
    peer.register("stored", graph.table("MediaNodes").to_table(columns))
    for name, kind in {"frames": "IMAGE", "clips": "VIDEO_CLIP", "speech": "AUDIO_SEGMENT"}.items():
        peer.execute(f"CREATE TABLE {name} AS FROM stored WHERE type = '{kind}'")
    tables = {"edges": "SemanticEdges", "links": "TemporalEdges", "entities": "Entities"}
    for name, table in tables.items():
        peer.register("stored", graph.table(table).to_table())
        peer.execute(f"CREATE TABLE {name} AS FROM stored")
    return Suite(
        QUESTIONS,
        Side(lambda question: graph.query(question.cypher)),
        {"DuckDB": Side(lambda question: peer.sql(question.peer).to_arrow_table())},
    )
