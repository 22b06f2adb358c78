from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from lance_mmkg import set_resident_budget
from lance_mmkg.errors import InvalidInputError, ModelError
from lance_mmkg.graph import MediaGraph
from lance_mmkg.store import indexing, tuning
from lance_mmkg.store.record import IndexTuning, Record, SearchParameters
from support.rows import DIM, asset

WIDTH = 64


def frames(name, vectors):
    count = len(vectors)
    return {
        "id": [f"{name}{n}" for n in range(count)],
        "type": ["IMAGE"] * count,
        "embedding": vectors,
        "start_time": np.zeros(count),
        "end_time": np.zeros(count),
        "asset_id": [name] * count,
    }


def clustered(count, seed):
    centres = np.random.default_rng(0).normal(size=(200, WIDTH))
    random = np.random.default_rng(seed)
    vectors = centres[random.integers(200, size=count)] + 0.6 * random.normal(size=(count, WIDTH))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def best(graph, vector, k=1, **options):
    return graph.nearest(vector, k, **options)["id"].to_pylist()


def unindexed_rows(graph):
    return graph.table("MediaNodes").stats.index_stats("embedding_idx")["num_unindexed_rows"]


def test_the_index_finds_the_top_ten_of_near_and_far_queries(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_ROWS_PER_PARTITION", 200)
    vectors = clustered(8000, 1)
    graph = MediaGraph.create(tmp_path, WIDTH)
    graph.append(frames("v", vectors))
    graph.index()
    assert len(graph._view.snapshot.record.index.levels) == 3
    assert len(best(graph, vectors[0], 5000)) == 5000
    for queries in (clustered(150, 2), np.random.default_rng(3).normal(size=(150, WIDTH))):
        exact = np.argsort(-queries @ vectors.T)[:, :10]
        hits = [
            len({f"v{n}" for n in rows} & set(best(graph, query, 10)))
            for query, rows in zip(queries, exact, strict=True)
        ]
        assert np.mean(hits) >= 9.5


def test_tuning_stops_at_the_least_effort_that_is_enough():
    def recall(level):
        return min(0.93, level.probes / 8) + 0.06 * bool(level.refine_factor)

    assert tuning._raise_until_recall(
        SearchParameters(1, 2, 0), recall, partitions=100
    ) == SearchParameters(1, 8, 2)


def test_the_tuning_keeps_its_stored_form():
    tuned = IndexTuning(5, 6, (SearchParameters(0.5, 8, 2),))
    stored = Record("graph", "commit", {}, 4, index=tuned).as_schema().metadata[b"lance_mmkg"]
    assert b'"index":{"trained_rows":5,"tuned_rows":6,"efforts":[[0.5,8,2]]}' in stored


def test_an_index_past_the_budget_answers_within_it(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_ROWS_PER_PARTITION", 500)
    monkeypatch.setattr(indexing, "tune", lambda media: (SearchParameters(0, 40, 0),))
    vectors = clustered(20_000, 1)
    roomy = MediaGraph.create(tmp_path, WIDTH)
    roomy.append(frames("v", vectors))
    roomy.index()
    usual = set_resident_budget(100_000)
    try:
        tight = MediaGraph.open(tmp_path)
    finally:
        set_resident_budget(usual)
    for vector in vectors[:10]:
        assert best(tight, vector, 10) == best(roomy, vector, 10)
    kept = [graph.table("MediaNodes").session().size_bytes() for graph in (tight, roomy)]
    assert kept[0] < vectors.size / 4 < vectors.size < kept[1]


@pytest.mark.parametrize("refine_factor", [0, 2])
def test_the_index_gives_cosines_with_and_without_later_rows(tmp_path, monkeypatch, refine_factor):
    monkeypatch.setattr(indexing, "tune", lambda media: (SearchParameters(0, 1, refine_factor),))
    vectors = clustered(100, 1)
    graph = MediaGraph.create(tmp_path, WIDTH)
    graph.append(frames("v", [None, np.zeros(WIDTH), *(3 * vectors)]))
    graph.index()
    for _ in range(2):
        exact = np.sort(vectors @ vectors[0])[::-1]
        found = graph.nearest(vectors[0], 100)["similarity"].to_numpy()
        assert found == pytest.approx(exact[:100], abs=0.02)
        vectors = np.concatenate([vectors, vectors[:20]])
        graph.append(frames(f"later{len(vectors)}-", vectors[:20]))


def test_the_index_follows_appends_removals_and_compaction(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_SAMPLE", 8)
    old, new = clustered(300, 1), clustered(20, 2)
    graph = MediaGraph.create(tmp_path, WIDTH)
    graph.append(frames("old", old))
    assert graph.index() == graph.index()

    graph.append(frames("new", new))
    assert (unindexed_rows(graph), best(graph, new[3])) == (20, ["new3"])
    graph.index()
    assert (unindexed_rows(graph), best(graph, new[3])) == (0, ["new3"])

    graph.remove("old")
    assert all(id_.startswith("new") for id_ in best(graph, old[0], 10))
    graph.append(frames("again", old))
    graph.compact(timedelta(0))
    assert (unindexed_rows(graph), best(graph, old[7])) == (0, ["again7"])
    graph.index(retrain=True)
    assert best(graph, old[7], 2, where="asset_id = 'new'")[0].startswith("new")

    graph.remove("new", "again")
    graph.compact(timedelta(0))
    assert best(graph, old[0]) == []
    graph.append(frames("last", new))
    assert best(graph, new[1]) == ["last1"]


@pytest.mark.parametrize("indexed", [False, True])
def test_similarity_is_the_cosine_and_null_or_zero_vectors_never_match(empty, indexed):
    axes = np.eye(DIM)
    empty.append(frames("v", [None, [0.0] * DIM, 5 * axes[0], axes[0] + axes[1], -axes[0]]))
    if indexed:
        empty.index()
    rows = empty.nearest(axes[0], 5)
    assert rows["id"].to_pylist() == ["v2", "v3", "v4"]
    assert rows["similarity"].to_pylist() == pytest.approx([1, 0.5**0.5, -1], abs=1e-6)
    assert best(empty, axes[0]) == ["v2"]


def test_text_is_embedded_by_the_graphs_model(graph):
    with pytest.raises(ModelError, match="records no model"):
        graph.nearest("a dog")
    model = SimpleNamespace(embed_texts=lambda texts: asset(texts[0])["media"]["embedding"])
    assert best(MediaGraph.open(graph.uri, embedder=model), "b") == ["b-f0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": [1.0]}, "have 8 dimensions"),
        ({"query": [0.0] * DIM}, "no direction"),
        ({"query": {"a": 1}}, "not a vector"),
        ({"query": [1.0] * DIM, "k": 0}, "at least 1"),
        ({"query": [1.0] * DIM, "where": "colour = 1"}, "bad filter"),
    ],
)
def test_bad_searches_are_refused(graph, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        graph.nearest(**arguments)


def test_a_graph_with_no_vectors_cannot_be_indexed(empty):
    with pytest.raises(InvalidInputError, match="no embeddings"):
        empty.index()
