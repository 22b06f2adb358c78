"""The similarity kernels and top-k against numpy, and the embedding of text and pictures."""

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, CypherQuery, QueryError, resident_bytes, set_resident_budget
from support.small_graph import config_of

CONFIG = config_of(["N"])


def nodes(matrix):
    embedding = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return pa.table({"id": range(len(matrix)), "embedding": embedding})


def cosine(matrix, q):
    matrix, q = matrix.astype(np.float64), q.astype(np.float64)
    return matrix @ q / np.linalg.norm(matrix, axis=1) / np.linalg.norm(q)


def l2(matrix, q):
    return np.linalg.norm(matrix.astype(np.float64) - q, axis=1)


FUNCTIONS = {
    "visual_similarity(n, $q)": cosine,
    "vector.similarity(n.embedding, $q)": cosine,
    "vector.similarity.cosine($q, n.embedding)": lambda m, q: (1 + cosine(m, q)) / 2,
    "vector.similarity.euclidean(n.embedding, $q)": lambda m, q: 1 / (1 + l2(m, q) ** 2),
    "vector_similarity(n.embedding, $q, cosine)": cosine,
    "vector_similarity(n.embedding, $q, l2)": lambda m, q: 1 / (1 + l2(m, q)),
    "vector_similarity(n.embedding, $q, dot)": lambda m, q: m.astype(np.float64) @ q,
    "vector_distance(n.embedding, $q, cosine)": lambda m, q: 1 - cosine(m, q),
    "vector_distance(n.embedding, $q, l2)": l2,
    "vector_distance(n.embedding, $q, dot)": lambda m, q: -(m.astype(np.float64) @ q),
}


# The sizes fall on and around the widths of vector registers.
@pytest.mark.parametrize("dimension", [1, 3, 7, 8, 15, 17, 31, 33, 64, 65, 129, 768])
def test_every_function_matches_numpy(dimension):
    rng = np.random.default_rng(dimension)
    matrix, q = (
        rng.normal(size=(41, dimension)).astype("f4"),
        rng.normal(size=dimension).astype("f4"),
    )
    engine = CypherEngine(CONFIG, {"N": nodes(matrix).slice(1)})
    items = ", ".join(f"{call} AS c{n}" for n, call in enumerate(FUNCTIONS))
    result = engine.execute(f"MATCH (n:N) RETURN {items} ORDER BY n.id", {"q": q})
    for column, (call, due) in zip(result.columns, FUNCTIONS.items(), strict=True):
        np.testing.assert_allclose(column, due(matrix[1:], q), rtol=1e-4, atol=2e-5, err_msg=call)


def clustered(rng):
    return rng.normal(size=(20, 48))[rng.integers(20, size=30_000)] + rng.normal(
        0, 0.02, (30_000, 48)
    )


SPREADS = {
    "even": lambda rng: rng.normal(size=(30_000, 48)),
    "near duplicates": clustered,
    "one dominant axis": lambda rng: rng.normal(size=(30_000, 48)) + np.eye(48)[0] * 30,
    "all lengths": lambda rng: clustered(rng) * 10.0 ** rng.integers(-6, 6, (30_000, 1)),
}


@pytest.mark.parametrize("spread", SPREADS)
def test_top_k_and_thresholds_are_exact(spread):
    rng = np.random.default_rng(0)
    matrix = SPREADS[spread](rng).astype(np.float32)
    engine = CypherEngine(CONFIG, {"N": nodes(matrix)})
    score = "visual_similarity(n, $q)"
    for k in (1, 10, 300):
        q = matrix[k] * (1 + rng.normal(0, 0.02, 48)).astype(np.float32)
        due = cosine(matrix, q)
        best = np.sort(due)[::-1]
        top = f"MATCH (n:N) RETURN n.id ORDER BY {score} DESC LIMIT {k}"
        ids = engine.execute(top, {"q": q})[0].to_numpy()
        assert len(set(ids)) == k
        np.testing.assert_allclose(due[ids], best[:k], rtol=0, atol=1e-6)

        odd = top.replace("RETURN", "WHERE n.id % 2 = 1 RETURN").replace("DESC", "ASC")
        ids = engine.execute(odd, {"q": q})[0].to_numpy()
        np.testing.assert_allclose(due[ids], np.sort(due[1::2])[:k], rtol=0, atol=1e-6)

        above = f"MATCH (n:N) WHERE {score} > $least RETURN n.id"
        ids = set(engine.execute(above, {"q": q, "least": best[k]})[0].to_pylist())
        assert set(np.flatnonzero(due > best[k] + 1e-6)) <= ids
        assert ids <= set(np.flatnonzero(due > best[k] - 1e-6))


def footage(rng, rows):
    """Scenes of 25 frames that look alike, of which most can be skipped."""
    scenes = rng.normal(size=(rows // 25, 24)).repeat(25, axis=0)
    return (scenes + rng.normal(0, 0.2, scenes.shape)).astype(np.float32)


@pytest.mark.parametrize("budget_mib", [2048, 32, 12])
def test_top_k_is_exact_across_segments(tmp_path, budget_mib):
    """With room for the full vectors, for only the quantised ones, and for only some of those."""
    matrix = footage(np.random.default_rng(1), 550_000)
    engine = CypherEngine(CONFIG, {"N": lance.write_dataset(nodes(matrix), tmp_path)})
    query = "MATCH (n:N) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 60"
    usual = set_resident_budget(resident_bytes() + (budget_mib << 20))
    try:
        for row in (0, 65_535, 65_536, 549_999):
            due = cosine(matrix, matrix[row])
            ids = engine.execute(query, {"q": matrix[row]})[0].to_numpy()
            assert len(set(ids)) == 60
            np.testing.assert_allclose(due[ids], np.sort(due)[:-61:-1], rtol=0, atol=1e-6)
    finally:
        set_resident_budget(usual)


def test_top_k_of_scattered_repeated_and_missing_nodes():
    rng = np.random.default_rng(2)
    matrix = footage(rng, 2000)
    engine = CypherEngine(CONFIG, {"N": nodes(matrix)})
    query = """
        UNWIND $ids AS id OPTIONAL MATCH (n:N {id: id})
        RETURN id ORDER BY visual_similarity(n, $q) DESC LIMIT 8"""
    for q in matrix[::250]:
        ids = rng.integers(-500, 2000, 3000)
        due = cosine(matrix, q)
        found = engine.execute(query, {"ids": ids, "q": q})[0].to_numpy()
        assert found.min() >= 0
        best = np.sort(due[ids[ids >= 0]])[:-9:-1]
        np.testing.assert_allclose(due[found], best, rtol=0, atol=1e-6)


def test_top_k_over_two_tables():
    matrix = footage(np.random.default_rng(3), 4000)
    table = nodes(matrix)
    engine = CypherEngine(config_of(["A", "B"]), {"A": table[:1500], "B": table[1500:]})
    query = "MATCH (n) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 40"
    for q in matrix[::500]:
        due = cosine(matrix, q)
        found = engine.execute(query, {"q": q})[0].to_numpy()
        np.testing.assert_allclose(due[found], np.sort(due)[:-41:-1], rtol=0, atol=1e-6)


def test_top_k_past_the_resident_budget(tmp_path, no_budget):
    matrix = np.random.default_rng(0).normal(size=(20_000, 16)).astype(np.float32)
    engine = CypherEngine(CONFIG, {"N": lance.write_dataset(nodes(matrix), tmp_path)})
    query = "MATCH (n:N) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 5"
    due = np.argsort(-cosine(matrix, matrix[19_000]))[:5]
    assert engine.execute(query, {"q": matrix[19_000]})[0].to_pylist() == due.tolist()


def test_a_vector_that_is_not_finite_never_wins():
    matrix = np.array([[np.nan, 1], [np.inf, 1], [1, 2], [-1, 0]], np.float32)
    engine = CypherEngine(CONFIG, {"N": nodes(matrix)})
    query = "MATCH (n:N) RETURN n.id ORDER BY visual_similarity(n, [1, 0]) DESC LIMIT 2"
    assert engine.execute(query)[0].to_pylist() == [2, 3]


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.float64()),
        pa.large_list(pa.float32()),
        pa.list_(pa.float16(), 2),
        pa.list_(pa.int8(), 2),
    ],
    ids=str,
)
def test_vectors_of_other_types(kind):
    embedding = pa.array([[0.0, 1.0], None, [3.0, 4.0]]).cast(kind)
    engine = CypherEngine(CONFIG, {"N": pa.table({"id": [0, 1, 2], "embedding": embedding})})
    query = "MATCH (n:N) RETURN n.id, visual_similarity(n, [1, 0]) AS s ORDER BY s DESC LIMIT 1"
    assert engine.execute(query).to_pylist() == [{"n.id": 2, "s": pytest.approx(0.6)}]


class LetterCounter:
    """Embeds text or bytes as their counts of a, b and c, and records what it was asked."""

    def __init__(self):
        self.seen = []

    def embed_images(self, images):
        self.seen += images
        return np.array([[image.count(letter) for letter in b"abc"] for image in images], "f4")

    def embed_texts(self, texts):
        self.seen += texts
        return np.array([[text.count(letter) for letter in "abc"] for text in texts], "f4")


@pytest.mark.parametrize("q", ["bb", b"bb"])
def test_text_and_pictures_are_embedded_once(q):
    model = LetterCounter()
    query = CypherQuery(
        "MATCH (n:N) WHERE visual_similarity(n, $q) > 0.5 RETURN DISTINCT visual_similarity(n, $q)"
    )
    table = nodes(np.tile(np.eye(3, dtype=np.float32), (9000, 1)))
    query = query.with_config(CONFIG).with_parameter("q", q).with_embedder(model)
    assert query.execute({"N": table})[0].to_pylist() == [1.0]
    assert model.seen == [q]


def test_without_stored_vectors_the_payloads_that_reach_the_function_are_embedded():
    model = LetterCounter()
    table = pa.table({"id": range(4), "blob_data": [b"bbb", b"ab", None, b"cc"]})
    engine = CypherEngine(CONFIG, {"N": table}, model)
    query = "MATCH (n:N) WHERE n.id > 0 RETURN n.id ORDER BY visual_similarity(n, 'b') DESC LIMIT 1"
    assert engine.execute(query)[0].to_pylist() == [1]
    assert sorted(map(repr, model.seen)) == ["'b'", "b'ab'", "b'cc'"]


def test_an_embedders_error_reaches_the_caller():
    class Broken(LetterCounter):
        def embed_texts(self, texts):
            raise ZeroDivisionError("the model fell over")

    engine = CypherEngine(CONFIG, {"N": nodes(np.eye(3, dtype=np.float32))})
    query = "MATCH (n:N) RETURN visual_similarity(n, 'a')"
    with pytest.raises(ZeroDivisionError, match="fell over"):
        engine.with_embedder(Broken()).execute(query)
    with pytest.raises(QueryError, match=r"embedder|model"):
        engine.execute(query)
