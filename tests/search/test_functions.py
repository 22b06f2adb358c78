"""`text_similarity` and `relevance`, with the real models."""

import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.knowledge.texts import add_text_vectors
from lance_mmkg.models import SentenceModel
from support.searching import node

TEXTS = {"stored": "The harvest failed.", "appended": "Taxes went up.", "silent": None, "blank": ""}


@pytest.fixture
def graph(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    with graph.transaction(text_model=SentenceModel.name) as writes:
        writes.append([node(id_, "AUDIO_SEGMENT", 0, 1, id_, text=t) for id_, t in TEXTS.items()])
        writes.append(entities=[{"id": "farm", "type": "LOCATION", "name": "A farm"}])
        add_text_vectors(writes, {"stored": TEXTS["stored"]})
    return graph


def by_id(graph, value, **parameters):
    rows = graph.query(f"MATCH (n) RETURN n.id, {value}", parameters)
    return dict(zip(rows[0].to_pylist(), rows[1].to_pylist(), strict=True))


def test_text_similarity_is_the_sentence_models_cosine(graph):
    texts = {id_: text for id_, text in TEXTS.items() if text} | {"farm": "A farm"}
    query, *vectors = SentenceModel().embed(["crops", *texts.values()])
    cosines = dict.fromkeys(TEXTS) | dict(zip(texts, np.dot(vectors, query), strict=True))
    assert by_id(graph, "text_similarity(n, 'crops')") == pytest.approx(cosines, abs=1e-5)
    assert by_id(graph, "text_similarity($text, n)", text="crops") == pytest.approx(
        cosines, abs=1e-5
    )
    assert set(by_id(graph, "text_similarity(n, $text)", text=None).values()) == {None}


def test_text_with_no_vector_is_embedded_once_for_all_versions(graph, monkeypatch):
    embedded = []

    def recording(embed):
        return lambda model, texts: embedded.extend(texts) or embed(model, texts)

    for method in ("embed", "embed_queries"):
        monkeypatch.setattr(SentenceModel, method, recording(getattr(SentenceModel, method)))
    best = "MATCH (n:Media) RETURN n.id ORDER BY text_similarity(n.text, 'rain') DESC LIMIT 1"
    assert "SimilarityScan" in graph.explain(best)
    graph.query(best)
    with graph.transaction() as writes:
        writes.set_text({"stored": "It poured all day."})
    assert graph.query(best)[0].to_pylist() == ["stored"]
    assert sorted(embedded) == ["It poured all day.", "Taxes went up.", "rain", "rain"]


@pytest.mark.parametrize(
    "query", ["a bicycle leaning against a wall", "When is the budget mentioned?", "Okonkwo", None]
)
def test_relevance_is_the_score_of_search(footage, query):
    query = query or footage.payloads([footage.search("a taxi")[0].frame_id])[0]
    scores = by_id(footage, "relevance(n, $query)", query=query)
    moments = footage.search(query, top_k=8)
    assert [scores[moment.chunk_id] for moment in moments] == pytest.approx(
        [m.score for m in moments]
    )
    likely = footage.query("MATCH (n) WHERE relevance(n, $q) > 0.5 RETURN n.id", {"q": query})
    assert set(likely[0].to_pylist()) == {
        id_ for id_, score in scores.items() if (score or 0) > 0.5
    }
    top = "MATCH (n:Media) RETURN relevance(n, $q) AS score ORDER BY score DESC LIMIT 1"
    assert footage.query(top, {"q": query})[0][0].as_py() == pytest.approx(moments[0].score)


def test_each_row_may_have_a_query_of_its_own(graph):
    rows = graph.query(
        """UNWIND ['taxes', null, 'harvest'] AS q MATCH (n:AudioSegment)
        WHERE relevance(n, q) > 0.5 RETURN q + ':' + n.id"""
    )
    assert rows[0].to_pylist() == ["taxes:appended", "harvest:stored"]
    assert by_id(graph, "relevance(n, 'taxes')")["silent"] is None
    with pytest.raises(InvalidInputError, match="empty"):
        by_id(graph, "relevance(n, ' ')")


def test_a_whole_phrase_counts_more_than_its_words(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    texts = {"whole": "qzx on a vbk", "moved": "vbk on the qzx", "joined": "qzx vbk", "half": "qzx"}
    with graph.transaction(text_model=SentenceModel.name) as writes:
        writes.append([node(id_, "AUDIO_SEGMENT", 0, 1, id_, text=t) for id_, t in texts.items()])
        # With no direction, a vector leaves it all to the words.
        vectors = {"node_id": [*texts], "text": [*texts.values()], "vector": np.zeros((4, 384))}
        writes.append(text_vectors=vectors)
    log_odds = by_id(graph, "text_evidence(n, 'qzx on the vbk')")
    assert log_odds.pop("half") < 0
    assert log_odds == pytest.approx({"whole": 3.5, "moved": 2, "joined": 2})


def test_a_short_word_inside_a_longer_one_is_no_match(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    graph.append([node("s", "AUDIO_SEGMENT", 0, 1, "a", text="我们马上开始讨论明年的预算")])
    assert graph.search("马")[0].score < 0.5 < graph.search("预算")[0].score
