"""What search and the schema's own queries give on a graph that has been corrected."""

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.knowledge.texts import add_text_vectors, sentence_model_of
from lance_mmkg.store import index_files
from support.company import edge, entity, rows
from support.searching import Unit, node

SAID = {"s0": "We have to cut the budget.", "s1": "The dog ran into the garden."}


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.setattr(index_files, "LEAST_ROWS", 1)
    graph = MediaGraph.create(tmp_path / "graph", embedder=Unit())
    with graph.transaction(text_model=sentence_model_of(graph).name) as writes:
        writes.append(
            [
                node("s0", "AUDIO_SEGMENT", 0, 2, "m", text=SAID["s0"]),
                node("s1", "AUDIO_SEGMENT", 30, 32, "m", text=SAID["s1"]),
                node("f", "IMAGE", 5, 5, "m", cosine=0.9),
                node("c", "VIDEO_CLIP", 4, 10, "m", cosine=0.0),
            ],
            semantic_edges=[edge("s0", "SPOKEN_BY", "ada"), edge("c", "APPEARS_IN", "ada")],
            entities=[entity("ada"), entity("lovelace")],
            assets=[{"id": "m", "name": "meeting.mp4"}],
        )
        add_text_vectors(writes, SAID, "m")
    return graph


def test_an_updated_text_is_found_by_its_new_words_and_meaning(graph):
    found = """MATCH (s:AudioSegment) WITH s ORDER BY text_similarity(s, 'a pet outdoors') DESC
               LIMIT 1 RETURN s.id, text_match(s, 'dog') > 0"""
    assert rows(graph, found) == [("s1", True)]
    graph.update("MediaNodes", [{"id": "s0", "text": SAID["s1"]}, {"id": "s1", "text": SAID["s0"]}])
    assert rows(graph, found) == [("s0", True)]
    graph.delete("s0")
    assert rows(graph, found) == [("s1", False)]


def test_a_search_by_name_follows_a_merge_and_a_new_name(graph):
    graph.merge("lovelace", "ada")
    graph.update("Entities", [{"id": "lovelace", "name": "Countess Byron"}])
    best = graph.search("Countess Byron", include_audio=False)[0]
    assert (best.timestamp_start, best.score > 0.5) == (4, True)


def test_the_schemas_examples_answer_and_its_functions_exist(graph):
    schema = graph.schema()
    answers = [rows(graph, cypher) for cypher in schema["more_examples"].values()]
    assert answers == [[("Ada", 6.0)], [("Ada", 0.0, SAID["s0"])], [], [("s0", SAID["s0"])]]
    assert rows(graph, schema["example"], q="anything") == []
    given = "MATCH (n:Frame) WITH n, n AS a, n AS b, [n] AS nodes RETURN "
    for call in schema["functions"]:
        for name in ("q", "words", "text"):
            call = call.replace(f", {name})", ", 'a chart')")
        assert graph.query(given + call).num_rows == 1
