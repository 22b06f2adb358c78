"""Search by the names of entities."""

import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import NotFoundError
from lance_mmkg.search.names import read_names
from lance_mmkg.search.wording import read_query
from support.searching import Unit, node

ENTITIES = {
    "daniel": ("PERSON", "Daniel Okafor"),
    "ceo": ("PERSON", "CEO"),
    "rose": ("PERSON", "Rose"),
    "will": ("PERSON", "Will"),
    "zoe": ("PERSON", "Zoë"),
    "feng": ("PERSON", "欧阳锋"),
    "anyone": ("PERSON", "person"),
    "car": ("OBJECT", "car"),
    "office": ("LOCATION", "Head office"),
    "laughter": ("SOUND", "laughter"),
}
LINKS = [
    ("tagged", "APPEARS_IN", "daniel"),
    ("no-vector", "APPEARS_IN", "ceo"),
    ("other", "CONTAINS", "car"),
    ("his", "SPOKEN_BY", "daniel"),
    ("laugh", "CONTAINS", "laughter"),
]


class Recording(Unit):
    def __init__(self):
        self.asked = []

    def embed_texts(self, inputs):
        self.asked += inputs
        return super().embed_texts(inputs)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    graph = MediaGraph.create(tmp_path_factory.mktemp("names") / "library", embedder=Recording())
    graph.append(
        media=[
            node("tagged", "IMAGE", 0, 0, "a", cosine=0.04),
            node("other", "IMAGE", 0, 0, "b", cosine=0.08),
            node("no-vector", "IMAGE", 0, 0, "c"),
            node("his", "AUDIO_SEGMENT", 0, 2, "d", text="We must spend less money."),
            node("hers", "AUDIO_SEGMENT", 2, 4, "d", text="The budget is fine."),
            node("laugh", "AUDIO_SEGMENT", 4.5, 6, "d"),
        ],
        entities=[
            {"id": id_, "type": kind, "name": name} for id_, (kind, name) in ENTITIES.items()
        ],
        semantic_edges=[{"source_id": a, "type": kind, "target_id": b} for a, kind, b in LINKS],
    )
    return graph


def likely(moments):
    return {id_ for moment in moments if moment.score > 0.5 for id_ in moment.node_ids}


@pytest.mark.parametrize(
    ("query", "ids", "rest"),
    [
        ("daniel okafor", {"daniel"}, ""),
        ("When does Okafor appear?", {"daniel"}, ""),
        ("ZOE", {"zoe"}, ""),
        ("the cars", {"car"}, ""),
        ("Daniel and the CEO", {"daniel", "ceo"}, ""),
        ("the ceo is smiling", {"ceo"}, "smiling"),
        ("Will waving", {"will"}, "waving"),
        ("Daniel\u2019s red bicycle", {"daniel"}, "red bicycle"),
        ("a party with zoë", {"zoe"}, "a party"),
        ("head office at night", {"office"}, "at night"),
        ("欧阳锋微笑", {"feng"}, "微笑"),
        ("What did Daniel say about taxes?", {"daniel"}, "taxes"),
        ("a red rose", set(), ""),
        ("a red car", set(), ""),
        ("a person who will run", set(), ""),
        ("欧洲", set(), ""),
        ("???", set(), ""),
    ],
)
def test_the_names_in_a_query(graph, query, ids, rest):
    naming = read_names(graph.query, query, read_query(query).topic)
    assert (set(naming.entity_ids), naming.rest) == (ids, rest)


def test_a_name_finds_what_is_linked_to_it_and_not_what_the_model_guesses(graph):
    assert likely(graph.search("a stranger", include_audio=False)) == {"other"}
    assert likely(graph.search("Daniel Okafor", 10)) == {"tagged", "his"}
    assert likely(graph.search("the CEO", 10)) == {"no-vector"}
    rows = graph.query("MATCH (n:Media) WHERE relevance(n, 'Daniel Okafor') > 0.5 RETURN n.id")
    assert set(rows[0].to_pylist()) == {"tagged", "his"}


def test_a_sound_is_found_at_its_own_time(graph):
    best = graph.search("laughter", include_visual=False)[0]
    assert (best.node_ids, best.timestamp_start, best.timestamp_end) == (("laugh",), 4.5, 6)


def test_a_name_in_the_text_filters_as_entities_does(graph):
    filtered = graph.search("the budget", 10, entities=["daniel okafor"])
    assert {moment.node_ids for moment in filtered} == {("tagged",), ("his",)}
    named = graph.search("Daniel Okafor, the budget", 10)
    assert [m.chunk_id for m in named] == [m.chunk_id for m in filtered]
    assert np.allclose([m.score for m in named], [m.score for m in filtered])
    assert not any("Okafor," in text for text in graph.embedder.asked)
    assert graph.search("What did Daniel say about the budget?")[0].node_ids == ("his",)
    assert graph.search("What was said about the budget?")[0].chunk_id == "hers"


def test_the_filter_takes_ids_and_names(graph, mmkg):
    pictures = graph.search(b"any picture", entities=["daniel", "CAR"])
    assert [moment.chunk_id for moment in pictures] == ["other", "tagged"]
    assert graph.search("thing", entities=[]) == graph.search("thing", entities="Rose") == []
    with pytest.raises(NotFoundError, match="'Daniel Smith'; did you mean 'Daniel Okafor'"):
        graph.search("thing", entities=["Daniel Smith"])
    found = mmkg(
        "search", graph.uri, "budget", "--no-visual", "--entity", "Daniel Okafor", "--json"
    )
    assert [moment["chunk_id"] for moment in found.json] == ["his"]
