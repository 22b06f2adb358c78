"""Every shape of similarity query gives the rows that it gives with no pruning, and is pruned."""

import re

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, MediaGraph
from support.small_graph import config_of

ROWS, WIDTH = 9000, 384
UNPRUNED = {"disabled_rules": ["similarity_scan", "score_in_place"]}


def embeddings(random):
    """A shared direction and a falling spectrum, in shots of five."""
    own = random.normal(size=(ROWS // 5, WIDTH)).repeat(5, 0) + random.normal(0, 0.3, (ROWS, WIDTH))
    return 0.2 + own / np.arange(1, WIDTH + 1)


def outlying(random):
    vectors = random.normal(size=(ROWS, WIDTH)) * 10.0 ** random.integers(-3, 3, (ROWS, 1))
    vectors[:, 7] *= 50
    vectors[::97] = 0
    return vectors


GEOMETRIES = {
    "embeddings": embeddings,
    "shuffled": lambda random: random.permutation(embeddings(random)),
    "outlying": outlying,
    "tied": lambda random: embeddings(random)[random.integers(40, size=ROWS) * 5],
}


@pytest.fixture(scope="module", params=GEOMETRIES)
def library(request, tmp_path_factory):
    """A graph with stored codes, null vectors, a removed video, and rows in no index file."""
    vectors = GEOMETRIES[request.param](np.random.default_rng(1)).astype(np.float32)
    graph = MediaGraph.create(tmp_path_factory.mktemp("shapes") / "graph", WIDTH)
    graph.append(entities=[{"id": f"o{n}", "type": "OBJECT", "name": f"o{n}"} for n in range(3)])
    for rows in (range(ROWS - 100), range(ROWS - 100, ROWS)):
        ids = [f"f{row:04}" for row in rows]
        graph.append(
            assets=[{"id": f"v{row // 100}", "name": "v.mp4"} for row in rows[::100]],
            media={
                "id": ids,
                "type": ["IMAGE"] * len(ids),
                "embedding": [None if row % 61 == 3 else vectors[row] for row in rows],
                "start_time": [row % 100 for row in rows],
                "end_time": [row % 100 for row in rows],
                "asset_id": [f"v{row // 100}" for row in rows],
                "text": [None if row % 2 else "even" for row in rows],
            },
            temporal_edges={
                "source_id": ids[:-1],
                "target_id": ids[1:],
                "type": ["NEXT_FRAME"] * (len(ids) - 1),
            },
            semantic_edges={
                "source_id": ids,
                "target_id": [f"o{row % 7 % 3}" for row in rows],
                "type": ["CONTAINS"] * len(ids),
            },
        )
    graph.remove("v3")
    return graph, vectors


Q, R = "visual_similarity(f, $q)", "visual_similarity(f, $r)"
FRAMES, SHOWN = "MATCH (f:Frame)", "MATCH (f:Frame)-[:CONTAINS]->(o:Object)"
EACH = "UNWIND range(0, size($all) - 1) AS i WITH i, $all[i] AS q"
RANKED = f"{FRAMES} WITH f ORDER BY {Q} DESC, f.id"
OWN = "visual_similarity(f, q)"


def best(score, match=FRAMES, order="DESC"):
    return f"{match} RETURN f.id, {score} AS s ORDER BY s {order}, f.id LIMIT 7"


PRUNED = [
    best(Q),
    best(Q, order="ASC"),
    best(Q, f"{SHOWN} WHERE o.name = 'o1'"),
    best(Q, SHOWN),
    best(f"{Q} - {R}"),
    best(f"({Q} + {R}) / 2", order="ASC"),
    best(f"{R} - {Q} + {Q}"),
    best(f"0.7 * {Q} + $weight * {R}"),
    best(f"-{Q} / 3", order="ASC"),
    best(f"{Q} * {R}"),
    best(f"{Q} * (toFloat(f.start_time) - 50)"),
    best(f"round({Q}, 2)"),
    best("vector.similarity.cosine(f.embedding, $q)"),
    best("vector_distance(f.embedding, $q, l2)", order="ASC"),
    best("vector_similarity(f.embedding, $q, dot)"),
    best("visual_similarity(f, g)", f"{FRAMES}-[:NEXT_FRAME]->(g)", "ASC"),
    best("visual_similarity(g, f)", "MATCH (g:Frame {id: 'f0010'}), (f:Frame)"),
    f"{FRAMES} WITH f, {Q} AS s WHERE s > $least RETURN f.id, s ORDER BY s DESC, f.id LIMIT 7",
    f"{FRAMES} RETURN f.id ORDER BY {Q} DESC, f.id SKIP 5 LIMIT 5",
    f"{FRAMES} RETURN max({Q})",
    f"{FRAMES} RETURN f.asset_id AS v, max({Q}) AS s ORDER BY s DESC, v LIMIT 4",
    f"{FRAMES} RETURN f.asset_id AS v, min({Q} - {R}) AS s ORDER BY s, v LIMIT 4",
    f"{SHOWN} RETURN f.start_time AS t, o.name AS o, min({Q}) AS s ORDER BY s, t, o LIMIT 3",
    f"{SHOWN} RETURN o.name AS name, max({Q}) ORDER BY name",
    f"{EACH} {FRAMES} RETURN i, max({OWN}) ORDER BY i",
    f"{EACH} {SHOWN} WHERE o.name = 'o2' RETURN i, max({OWN}) ORDER BY i",
    f"""{EACH} {FRAMES} WITH i, f ORDER BY i, {OWN} DESC, f.id
        RETURN i, collect(f.id)[..$k] ORDER BY i""",
    f"""UNWIND $all AS q {FRAMES} WITH q, f, {OWN} AS s ORDER BY s DESC, f.id
        WITH q, collect({{id: f.id, s: s}}) AS found RETURN q, found[0], found[1..3] ORDER BY q""",
    f"{RANKED} RETURN f.asset_id AS v, head(collect(f)).id ORDER BY v",
    f"{EACH} RETURN i, COLLECT {{ {FRAMES} RETURN f.id ORDER BY {OWN} DESC, f.id LIMIT 3 }}",
    f"""{EACH} CALL (q) {{ {FRAMES} WITH f, {OWN} AS s ORDER BY s DESC, f.id LIMIT 3 RETURN f, s }}
        RETURN i, f.id, s""",
]
BY_THRESHOLD = [
    f"{FRAMES} WHERE {Q} >= $least RETURN f.id",
    f"{FRAMES} WHERE $least > {Q} RETURN count(*)",
    f"{FRAMES} WHERE NOT {Q} > {R} RETURN count(f)",
    f"{FRAMES} RETURN {Q} > $least AS is_like, count(*) ORDER BY is_like",
    f"{FRAMES}-[:NEXT_FRAME]->(g) WHERE visual_similarity(f, g) < 0.9 RETURN f.id",
    f"{EACH} {FRAMES} WHERE {OWN} > $least RETURN i, count(f) ORDER BY i",
]
# These are bounded inside an expression, where a plan does not show it.
INSIDE = [
    f"{FRAMES} WHERE {Q} - {R} > 0.05 OR {R} > $least RETURN f.id",
    f"{FRAMES} WHERE {Q} - {Q} >= 0 OR {Q} + visual_similarity(f, null) < 9 RETURN count(f)",
    f"{FRAMES} RETURN sum(CASE WHEN {Q} > $least THEN 1 ELSE 0 END)",
    f"MATCH (o:Object) RETURN o.name, COUNT {{ (o)<--(f:Frame) WHERE {Q} > $least }}",
]
# Each of these needs rows that the like of it above does not.
NOT_PRUNED = [
    f"{FRAMES} RETURN f.asset_id AS v, max({Q}) AS s, count(*) ORDER BY s DESC, v LIMIT 4",
    f"{RANKED} RETURN f.asset_id AS v, collect(f.text)[..2] ORDER BY v",
    f"""{RANKED} WITH f.asset_id AS v, collect(f.id) AS ids
        RETURN v, ids[..2], size(ids) ORDER BY v""",
    f"{RANKED} RETURN f.asset_id AS v, collect(f.id)[-1] ORDER BY v",
    best(f"abs({Q})"),
    best(f"1 / {Q}"),
]


def parameters(vectors, seed):
    """By its seed, `q` is like a picture or like a text. Of `all`, one has no direction."""
    random = np.random.default_rng(seed)
    near = vectors[random.choice(np.flatnonzero(vectors.any(axis=1)), 6)]
    near = near * random.normal(1, 0.05, near.shape)
    q = near[0] if seed == 0 else random.normal(size=WIDTH)
    cosines = vectors @ q / (np.linalg.norm(vectors, axis=1) + 1e-30) / np.linalg.norm(q)
    return {
        "q": q,
        "r": near[1],
        "all": np.vstack([near, np.zeros(WIDTH)]),
        "least": np.quantile(cosines, 0.99),
        "weight": -0.4,
        "k": [3, -ROWS][seed],
    }


@pytest.mark.parametrize("query", PRUNED + BY_THRESHOLD + INSIDE + NOT_PRUNED)
def test_pruning_changes_no_row(library, query):
    graph, vectors = library
    for given in (parameters(vectors, seed) for seed in range(2)):
        assert graph.query(query, given) == graph.query(query, given, **UNPRUNED)


@pytest.mark.parametrize("library", ["embeddings"], indirect=True)
@pytest.mark.parametrize("query", PRUNED)
def test_few_rows_are_scored_in_full(library, query):
    graph, vectors = library
    given = parameters(vectors, 0)
    profile = graph.profile(query, given | {"all": given["all"][:-1]})
    scored = re.findall(r"_in_place.*; gave (\d+) in", profile)
    assert 0 < max(map(int, scored)) < ROWS / 4


@pytest.mark.parametrize("library", ["embeddings"], indirect=True)
def test_only_the_shapes_that_allow_it_are_pruned(library):
    graph, vectors = library
    plans = {
        query: graph.explain(query, parameters(vectors, 0)) for query in BY_THRESHOLD + NOT_PRUNED
    }
    pruned = [query for query in plans if re.search("SimilarityScan|Prune|by_bounds", plans[query])]
    assert pruned == BY_THRESHOLD


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("has_nulls", [False, True])
def test_vectors_are_read_where_lance_stored_them(tmp_path, version, has_nulls):
    matrix = np.random.default_rng(2).normal(size=(900, 80)).astype(np.float32)
    is_null = pa.array((np.arange(900) % 11 == 0) & has_nulls)
    embedding = pa.FixedSizeListArray.from_arrays(matrix.ravel(), 80, mask=is_null)
    table = pa.table({"id": range(900), "embedding": embedding})
    dataset = lance.write_dataset(
        table, tmp_path, data_storage_version=version, max_rows_per_file=400
    )
    dataset.delete("id % 13 = 5")
    stored, in_memory = (
        CypherEngine(config_of(["N"]), {"N": it}) for it in (dataset, dataset.to_table())
    )
    query = "MATCH (n:N) RETURN n.embedding, visual_similarity(n, $q)"
    dataset.io_stats_incremental()
    assert stored.execute(query, {"q": matrix[1]}) == in_memory.execute(query, {"q": matrix[1]})
    assert (dataset.io_stats_incremental().read_bytes < matrix.nbytes / 4) == (version != "2.0")
