"""Ranking and merging, on graphs whose picture scores are chosen."""

import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import ModelError
from lance_mmkg.knowledge.texts import add_text_vectors
from lance_mmkg.models import SentenceModel
from support.searching import Unit, node

MATCH, MISS = 0.12, -0.02


@pytest.fixture
def graph(tmp_path):
    return MediaGraph.create(tmp_path / "library", embedder=Unit())


def video(asset, seconds, matching, clip_seconds=10):
    frames = [
        node(f"{asset}-f{t}", "IMAGE", t, t, asset, cosine=MATCH if t in matching else MISS)
        for t in range(seconds)
    ]
    starts = range(0, seconds, clip_seconds)
    return frames + [
        node(f"{asset}-c{t}", "VIDEO_CLIP", t, t + clip_seconds, asset) for t in starts
    ]


def spans(moments):
    return [(m.video_id, m.timestamp_start, m.timestamp_end) for m in moments]


def test_equal_hits_come_as_they_were_stored_whatever_top_k_is(graph):
    # The first forty make one moment, and so use up a page of hits.
    times = [*range(40), *range(100, 60_000, 100)]
    said = [node(f"s{t}", "AUDIO_SEGMENT", t, t + 1, "a", text="rain") for t in times]
    vectors = np.tile(SentenceModel().embed(["rain"]), (len(said), 1))
    texts = {"node_id": [it["id"] for it in said], "text": ["rain"] * len(said), "vector": vectors}
    graph.append(media=said, text_vectors=texts, text_model=SentenceModel.name)
    due = [0, 32, *times[40:]]
    for top_k in (1, 2, 5, 9, 70):
        assert [moment.timestamp_start for moment in graph.search("rain", top_k)] == due[:top_k]


def test_neighbouring_hits_are_one_moment_even_across_a_cut(graph):
    graph.append(media=video("a", 40, matching={8, 9, 10, 11, 33}) + video("b", 10, matching={9}))
    moments = sorted(graph.search("thing", top_k=3), key=lambda m: m.node_ids)
    assert spans(moments) == [("a", 33, 34), ("a", 8, 12), ("b", 9, 10)]
    across = moments[1]
    assert across.node_ids == ("a-f8", "a-f9", "a-f10", "a-f11")
    assert (across.clip_ids, across.play_id, across.play_offset) == (("a-c0", "a-c10"), "a-c0", 8)


def test_a_second_appearance_in_one_clip_is_not_lost(graph):
    graph.append(media=video("a", 10, matching={1, 7, 8}))
    assert sorted(spans(graph.search("thing"))) == [("a", 1, 2), ("a", 7, 9)]


def test_one_long_match_does_not_crowd_out_the_rest(graph):
    graph.append(media=video("long", 300, matching=range(300)) + video("short", 10, matching=()))
    moments = graph.search("thing", top_k=100)
    assert spans(moments)[-1] == ("short", 0, 10)
    ids = [node_id for moment in moments for node_id in moment.node_ids]
    assert len(ids) == len(set(ids)) == 310
    assert graph.search("thing", top_k=2) == moments[:2]


def test_the_filter_comes_before_the_top_k(graph):
    photos = [node(f"p{n}", "IMAGE", 0, 0, f"photo{n}", cosine=MATCH) for n in range(300)]
    graph.append(media=photos + video("weak", 10, matching=()))
    assert spans(graph.search("thing", top_k=1, video_ids=["weak"])) == [("weak", 0, 10)]


def test_nodes_with_no_asset_are_not_neighbours(graph):
    graph.append(media=[node(name, "IMAGE", 0, 0, None, cosine=MATCH) for name in "xy"])
    assert sorted(moment.node_ids for moment in graph.search("thing")) == [("x",), ("y",)]


def test_neighbouring_speech_merges_but_not_over_a_long_pause(graph):
    lines = [(0, "The budget is tight."), (2, "The budget is small."), (20, "The budget is thin.")]
    graph.append(media=[node(f"s{t}", "AUDIO_SEGMENT", t, t + 2, "a", text=s) for t, s in lines])
    moments = sorted(graph.search("budget"), key=lambda moment: moment.timestamp_start)
    assert spans(moments) == [("a", 0, 4), ("a", 20, 22)]
    assert moments[0].content == "The budget is tight. The budget is small."


def test_a_caption_is_visual_evidence(graph):
    rows = video("a", 20, matching=())
    rows[15]["text"] = "A chef is slicing onions."
    graph.append(media=rows)
    best = graph.search("cutting onions", include_audio=False)[0]
    assert (best.chunk_id, best.content) == ("a-f15", "A chef is slicing onions.")
    assert graph.search("cutting onions", include_visual=False) == []


def test_stored_and_appended_text_score_alike_and_follow_the_version(graph):
    text = "The harvest failed after the drought."

    def said(name):
        return [node(name, "AUDIO_SEGMENT", 0, 1, name, text=text)]

    assert graph.search("crops") == []
    before = graph.append(media=said("appended"))
    assert len(graph.search("crops")) == 1
    with graph.transaction(text_model=SentenceModel.name) as writes:
        writes.append(media=said("stored"))
        add_text_vectors(writes, {"stored": text})
    first, second = graph.search("crops")
    assert first.score == pytest.approx(second.score, rel=1e-3)
    past = MediaGraph.open(graph.uri, before, embedder=Unit())
    assert [moment.chunk_id for moment in past.search("crops")] == ["appended"]


def test_a_name_is_found_past_what_the_sentence_model_reads(graph):
    long = "We talked about the weather for a while. " * 80 + "Then Przybylski arrived."
    rows = [node("long", "AUDIO_SEGMENT", 0, 1, "a", text=long)]
    graph.append(media=[*rows, node("other", "AUDIO_SEGMENT", 0, 1, "b", text="Kowalski left.")])
    best = graph.search("Przybylski")[0]
    assert best.chunk_id == "long"
    assert best.score > 0.5


def test_a_model_with_higher_cosines_does_not_drown_speech(tmp_path):
    class Generous(Unit):
        def embed_texts(self, inputs):
            return np.array([[1, 0]] * len(inputs), np.float32)

    graph = MediaGraph.create(tmp_path / "library", embedder=Generous())
    frames = [node(f"f{t}", "IMAGE", t, t, "a", cosine=0.22) for t in range(5)]
    graph.append(media=[*frames, node("s", "AUDIO_SEGMENT", 0, 1, "b", text="Taxes went up.")])
    speech, pictures = graph.search("higher taxation")
    assert speech.score > 0.5 > pictures.score
    assert speech.chunk_id == "s"


def test_with_your_own_vectors_only_text_is_searchable(tmp_path):
    graph = MediaGraph.create(tmp_path / "own", embedding_dim=2)
    graph.append(media=video("a", 10, matching={3}))
    with pytest.raises(ModelError, match="embedder="):
        graph.search("a boat")
    graph.append(media=[node("boat", "IMAGE", 0, 0, "b", text="A boat at sea.")])
    assert [moment.chunk_id for moment in graph.search("a boat")] == ["boat"]
