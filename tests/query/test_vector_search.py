"""`VectorSearch`, alone and after a query, exact and through Lance's index."""

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, CypherQuery, DistanceMetric, QueryError, VectorSearch
from support.lance_tables import with_payloads, write
from support.small_graph import CONFIG, TABLES, config_of

ROWS, DIMENSION = 4000, 64
VECTORS = np.random.default_rng(0).normal(size=(ROWS, DIMENSION)).astype(np.float32)
Q = VECTORS[7] + 0.01
DISTANCES = {
    DistanceMetric.L2: np.linalg.norm(VECTORS - Q, axis=1),
    DistanceMetric.Cosine: 1 - VECTORS @ Q / np.linalg.norm(VECTORS, axis=1) / np.linalg.norm(Q),
    DistanceMetric.Dot: -(VECTORS @ Q),
}
COLUMNS = {"id": range(ROWS), "vec": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), DIMENSION)}
PAYLOADS = [b"%d" % n for n in range(ROWS)]
INDEXED = VectorSearch("d.vec").query_vector(Q).top_k(3).use_lance_index(True)


def nearest(among=range(ROWS), metric=DistanceMetric.L2):
    return sorted(among, key=DISTANCES[metric].__getitem__)[:3]


@pytest.fixture(scope="module", params=[False, True], ids=["addresses", "stable row ids"])
def documents(request, tmp_path_factory):
    """Indexed, then added to and deleted from."""
    table = pa.table(COLUMNS)
    folder, options = tmp_path_factory.mktemp("documents"), {"enable_stable_row_ids": request.param}
    dataset = write(
        folder, table[:3900], PAYLOADS[:3900], "blob-2.2", max_rows_per_file=1500, **options
    )
    dataset.create_index("vec", "IVF_SQ", num_partitions=1)
    dataset.insert(with_payloads(table[3900:], PAYLOADS[3900:], "blob-2.2"))
    dataset.delete("id = 0")
    return dataset


@pytest.fixture(scope="module")
def library(documents):
    cites = pa.table({"_src": [1] * 40, "_dst": range(50, ROWS, 100)})
    return CypherEngine(config_of(["Doc"], ["CITES"]), {"Doc": documents, "CITES": cites})


@pytest.mark.parametrize("metric", DistanceMetric)
def test_search_matches_numpy_on_arrow_and_lance(documents, metric):
    search = VectorSearch("vec").query_vector(Q).metric(metric).top_k(3)
    due = nearest(metric=metric)
    for result in (
        search.search(with_payloads(COLUMNS, PAYLOADS, "plain")),
        search.search(documents),
        search.use_lance_index(True).search(documents),
    ):
        assert result.column_names == ["id", "vec", "blob_data", "_distance"]
        assert result["blob_data"].to_pylist() == [PAYLOADS[n] for n in due]
        assert result["_distance"].type == pa.float32()
        np.testing.assert_allclose(
            result["_distance"], DISTANCES[metric][due], rtol=1e-4, atol=1e-5
        )


def test_options_and_missing_vectors():
    search = VectorSearch("embedding").query_vector([-1, 0, 0]).metric(DistanceMetric.Cosine)
    result = search.distance_column_name("far").search(TABLES["Vec"].take([2, 1, 0]))
    assert result.select(["id", "far"]).to_pydict() == {
        "id": ["ok", "null", "zero"],
        "far": [2.0, None, None],
    }
    assert search.include_distance(False).search(TABLES["Vec"]).column_names == ["id", "embedding"]
    assert search.top_k(0).search(TABLES["Vec"]).num_rows == 0
    assert search.search(TABLES["Vec"][:0]).num_rows == 0


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (VectorSearch("vec"), "query_vector"),
        (VectorSearch("vector").query_vector(Q), "'vector' not found"),
        (VectorSearch("vec").query_vector([1, 2]), "dimension"),
        (VectorSearch("vec").query_vector([1, 2]).use_lance_index(True), "dimension"),
    ],
)
def test_a_bad_search_is_refused(documents, search, message):
    with pytest.raises(QueryError, match=message):
        search.search(documents)


@pytest.mark.parametrize("use_index", [False, True])
def test_rerank_on_arrow_tables(use_index):
    query = CypherQuery("MATCH (c:Clip)-[:CONTAINS]->(:Person {id: $p}) RETURN c.id, c.embedding")
    search = VectorSearch("c.embedding").query_vector([0, 0, 1]).top_k(1).use_lance_index(use_index)
    result = (
        query.with_config(CONFIG)
        .with_parameter("p", "p2")
        .execute_with_vector_rerank(TABLES, search)
    )
    assert result.to_pylist() == [{"c.id": "c4", "c.embedding": [0, 0, 1], "_distance": 0}]


@pytest.mark.parametrize(
    ("clauses", "among"),
    [
        ("MATCH (d:Doc)", range(1, ROWS)),
        ("MATCH (d:Doc) WHERE d.id % 100 = 50 // é RETURN\n", range(50, ROWS, 100)),
        ("MATCH (:Doc {id: 1})-[:CITES]->(d:Doc)", range(50, ROWS, 100)),
        ("MATCH (d:Doc) WITH d ORDER BY d.id DESC LIMIT 20", range(ROWS - 20, ROWS)),
        ("MATCH (d:Doc {id: 9})", [9]),
        ("MATCH (d:Doc {id: 0})", []),
    ],
)
def test_the_index_searches_only_rows_that_pass_the_pattern(library, clauses, among):
    result = library.execute_with_vector_rerank(f"{clauses} RETURN d.blob_data, d.vec", INDEXED)
    assert result["d.blob_data"].to_pylist() == [PAYLOADS[n] for n in nearest(among)]


def test_the_index_spares_reading_the_vectors(documents, no_budget):
    query = CypherQuery("MATCH (d:Doc) WHERE d.id > 9 RETURN d.id, d.vec").with_config(
        config_of(["Doc"])
    )
    query.execute_with_vector_rerank({"Doc": documents}, INDEXED)
    documents.io_stats_incremental()
    result = query.execute_with_vector_rerank({"Doc": documents}, INDEXED)
    assert result["d.id"].to_pylist() == nearest(range(10, ROWS))
    assert documents.io_stats_incremental().read_bytes < VECTORS.nbytes / 4


def test_with_the_index_the_vector_need_not_be_returned_or_qualified(library):
    search = VectorSearch("vec").query_vector(Q).top_k(3).use_lance_index(True)
    result = library.execute_with_vector_rerank("MATCH (d:Doc) RETURN d.id", search)
    assert result.to_pydict() == {"d.id": nearest()}
