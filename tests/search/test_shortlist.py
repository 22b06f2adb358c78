"""The best nodes by a search's score are those that scoring every node would give."""

import re

import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.models import SentenceModel
from support.searching import Unit, node

ROWS = 6_000
UNPRUNED = {"disabled_rules": ["similarity_scan"]}
TOPICS = ["the harvest failed", "rising taxes", "a red bicycle", "orbit"]
QUERIES = [
    *TOPICS,
    "the harvest of taxes",
    "taxes on a red bicycle in orbit",
    "w1 w2 w3",
    "une mauvaise récolte",
    "zzqk",
    "?!",
    "Ada Lovelace",
    "What did Ada Lovelace say about taxes?",
    "When does a red bicycle appear?",
    b"a picture",
    None,
]
SCORES = ["text_evidence(n, $q)", "visual_evidence(n, $q)", "relevance(n, $q)"]
SHAPES = [
    "MATCH (n:Media|ScreenText) RETURN n.id, {0} AS s ORDER BY s DESC LIMIT 1",
    "MATCH (n:Media|ScreenText) RETURN n.id, {0} AS s ORDER BY s DESC, n.id DESC LIMIT 40",
    "MATCH (n:Media|ScreenText) RETURN n.id, {0} AS s ORDER BY s DESC, n LIMIT 40",
    "MATCH (n:Media|ScreenText) RETURN n.id, {0} AS s ORDER BY s DESC, n DESC LIMIT 40",
    "MATCH (n:AudioSegment) RETURN {0} AS s ORDER BY s DESC LIMIT 700",
    "MATCH (n) RETURN {0} AS s ORDER BY s DESC SKIP 5000 LIMIT 9000",
    "MATCH (n:Frame) WITH n, {0} AS s WHERE s > 0.2 RETURN n.id ORDER BY s DESC, n.id LIMIT 9",
    "MATCH (n) WHERE {0} >= 0.5 RETURN n.id",
    "MATCH (n:Media) WHERE {0} >= 1 RETURN n.id",
    "MATCH (n:Media) WHERE -5 <= {0} RETURN n.id",
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    random, centres = np.random.default_rng(0), SentenceModel().embed(TOPICS)
    words = [*" ".join(TOPICS).split(), *(f"w{n}" for n in range(200))]
    media, vectors = [], []
    for row in range(ROWS):
        kind = random.choice(["AUDIO_SEGMENT", "IMAGE", "SCREEN_TEXT"], p=[0.6, 0.3, 0.1])
        topic, text = random.integers(len(TOPICS)), None
        if random.random() < (0.2 if kind == "IMAGE" else 0.95):
            text = " ".join([*random.choice(words, 6), *[TOPICS[topic]] * (random.random() < 0.05)])
            vector = random.random() * centres[topic] + random.normal(0, 0.05, centres.shape[1])
            vectors.append({"node_id": f"n{row}", "text": text, "vector": vector * (row % 50 > 0)})
        # Many tie, and the highest make likelihoods that round to 1.
        cosine = round(random.uniform(-1, 1), 2) if kind == "IMAGE" and row % 20 else None
        box = {"x": 0, "y": 0, "width": 1, "height": 1} if kind == "SCREEN_TEXT" else None
        media.append(node(f"n{row}", kind, row, row, "a", text=text, cosine=cosine) | {"box": box})
    linked = [it["id"] for it in media[::30] if it["type"] != "SCREEN_TEXT"]
    graph = MediaGraph.create(tmp_path_factory.mktemp("graph"), embedding_dim=2, embedder=Unit())
    graph.append(
        media,
        semantic_edges=[{"source_id": it, "target_id": "ada", "type": "CONTAINS"} for it in linked],
        entities=[{"id": "ada", "type": "PERSON", "name": "Ada Lovelace"}],
        text_vectors=[vectors[at] for at in random.permutation(len(vectors))[3:]],
        text_model=SentenceModel.name,
    )
    graph.delete([f"n{row}" for row in range(7, ROWS, 41)])
    return graph


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("score", SCORES)
def test_the_shortlist_changes_no_row(graph, score, shape):
    cypher = shape.format(score)
    assert "EvidenceScan" in graph.explain(cypher, {"q": "orbit"})
    for given in ({"q": query} for query in QUERIES):
        assert graph.query(cypher, given) == graph.query(cypher, given, **UNPRUNED), given


def test_each_query_gets_its_own_shortlist(graph):
    cypher = """UNWIND $all AS q UNWIND COLLECT {
        MATCH (n:Media) RETURN n.id ORDER BY text_evidence(n, q) DESC, n.id LIMIT 3
    } AS id RETURN q, id"""
    given = {"all": [*TOPICS, TOPICS[-1], None, "zzqk"]}
    assert "EvidenceScan" in graph.explain(cypher, given)
    assert graph.query(cypher, given) == graph.query(cypher, given, **UNPRUNED)


@pytest.mark.parametrize("then", ["", ", n"])
@pytest.mark.parametrize("query", ["the harvest failed", "une mauvaise récolte", "zzqk", "?!"])
def test_few_nodes_are_scored_in_full(graph, query, then):
    cypher = f"MATCH (n:Media) RETURN n.id ORDER BY text_evidence(n, $q) DESC{then} LIMIT 10"
    profile = graph.profile(cypher, {"q": query})
    assert 10 <= int(re.search(r"EvidenceScan.*; gave (\d+) in", profile)[1]) < 200


def test_one_common_word_lifts_a_node_over_slightly_nearer_ones(tmp_path):
    query, random = "harvest bicycle", np.random.default_rng(0)
    said = [("harvest", 0.787), *[("other", 0.8)] * 20]
    said += [(word, 0.1) for word in ("harvest", "bicycle", "other") for _ in range(1000)]
    direction = SentenceModel().embed_query(query)
    direction /= np.linalg.norm(direction)
    media, vectors = [], []
    for row, (text, cosine) in enumerate(said):
        aside = random.normal(size=len(direction))
        aside -= aside @ direction * direction
        vector = cosine * direction + (1 - cosine**2) ** 0.5 * aside / np.linalg.norm(aside)
        media.append(node(f"n{row}", "AUDIO_SEGMENT", row, row, "a", text=text))
        vectors.append({"node_id": f"n{row}", "text": text, "vector": vector})
    graph = MediaGraph.create(tmp_path, embedding_dim=2)
    graph.append(media, text_vectors=vectors, text_model=SentenceModel.name)
    best = "MATCH (n:Media) RETURN n.id, text_evidence(n, $q) AS s ORDER BY s DESC LIMIT 1"
    ((id_,), (score,)) = graph.query(best, {"q": query}).to_pydict().values()
    passing = "MATCH (n:Media) WHERE text_evidence(n, $q) >= $score RETURN n.id"
    assert graph.query(passing, {"q": query, "score": score})[0].to_pylist() == [id_] == ["n0"]
