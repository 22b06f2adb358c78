"""What the fixed workflow puts before the model."""

import re

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.agent.times import named_times
from lance_mmkg.models import ChatModel
from support.searching import Unit, node

# The car is faint from 38 s, clear from 40 s and best at 44 s, and then back, and clearer still.
CAR = {38: 0.07, 39: 0.07, 40: 0.12, 41: 0.12, 42: 0.12, 43: 0.12, 44: 0.13, 100: 0.2, 101: 0.2}
SENTENCES = 60


class Listener(ChatModel):
    """Keeps the prompts. It summarises a part as the first and the last item that it holds."""

    def __init__(self, context_tokens=128_000):
        self.context_tokens, self.prompts = context_tokens, []

    def _generate(self, messages, max_tokens):
        self.prompts.append(messages[-1])
        self.max_tokens = max_tokens
        items = re.findall(r"item\d+", messages[-1].text)
        return f"{items[0]} to {items[-1]}" if "Summarise this part" in messages[-1].text else ""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Two minutes of a meeting, in which each frame's payload is its time, and a short memo."""
    graph = MediaGraph.create(tmp_path_factory.mktemp("evidence") / "library", embedder=Unit())
    frames = [
        node(f"f{t}", "IMAGE", t, t, "m", cosine=CAR.get(t, -0.1)) | {"blob_data": b"%d" % t}
        for t in range(120)
    ]
    clips = [node(f"c{t}", "VIDEO_CLIP", t, t + 10, "m") for t in range(0, 120, 10)]
    speech = [
        node(
            f"s{n}", "AUDIO_SEGMENT", 2 * n, 2 * n + 1.5, "m", text=f"item{n} " + "and so on " * 20
        )
        for n in range(SENTENCES)
    ]
    memo = node("memo", "AUDIO_SEGMENT", 0, 3, "n", text="Lunch is at noon.")
    graph.append(
        [*frames, *clips, *speech, memo],
        assets=[
            {"id": "m", "name": "meeting.mp4", "kind": "video", "duration": 120.0},
            {"id": "n", "name": "old meeting.mp4", "kind": "audio", "duration": 3.0},
        ],
    )
    graph.append(
        [node("laugh", "AUDIO_SEGMENT", 1, 2, "n")],
        entities=[
            {"id": "ceo", "type": "PERSON", "name": "CEO"},
            {"id": "ha", "type": "SOUND", "name": "laughter"},
        ],
        semantic_edges=[
            {"source_id": "memo", "target_id": "ceo", "type": "SPOKEN_BY"},
            {"source_id": "laugh", "target_id": "ha", "type": "CONTAINS"},
        ],
    )
    graph.tag("Zoë Okafor", node_ids=[f"f{t}" for t in (70, 71, 72, 90)])
    return graph


def ask(graph, question, video_ids=None, context_tokens=128_000):
    """The last prompt's text, the times of its pictures, and the answer."""
    model = Listener(context_tokens)
    answer = graph.ask(question, video_ids=video_ids, model=model)
    return model.prompts[-1].text, [int(image) for image in model.prompts[-1].images], answer


@pytest.mark.parametrize(
    ("question", "times"),
    [
        ("What happens at 0:45?", [(45, 45)]),
        ("At 1:02:03.5, and 10 seconds in?", [(3723.5, 3723.5), (10, 10)]),
        ("What is said between 1 and 2 minutes?", [(60, 120)]),
        ("Describe 0:10-0:20", [(10, 20)]),
        ("at 1 minute and 20 seconds", [(80, 80)]),
        ("around the forty-five second mark", [(45, 45)]),
        ("in the last ten seconds", [(9990, 10000)]),
        ("How does it end?", [(9995, 10000)]),
        ("the first minute", [(0, 60)]),
        ("What happened 5 seconds before the crash?", []),
        ("the call at 3:30 pm, at the end of the road, in the 1950s in Paris", []),
    ],
)
def test_times_are_read_as_people_write_them(question, times):
    assert [time.within(10_000) for time in named_times(question)] == times


@pytest.mark.parametrize("context_tokens", [4096, 128_000])
def test_a_named_time_gets_its_frames_and_words(graph, context_tokens):
    text, shown, answer = ask(graph, "What happens at 0:45?", None, context_tokens)
    assert {44, 45, 46} <= set(shown) <= {43, 44, 45, 46, 47}
    assert "item22 " in text and "item30 " not in text
    assert answer.sources[0].timestamp_start <= 45 < answer.sources[0].timestamp_end


def test_a_time_past_the_end_is_answered_with_the_lengths(graph):
    text, shown, _ = ask(graph, "What happens at 45:00?")
    assert "meeting.mp4 (video, 2:00.0)" in text and not shown


def test_the_files_are_counted(graph):
    text, _, answer = ask(graph, "How many videos are there?")
    assert "1 video lasting 2:00.0 in all, 1 sound file" in text and "Zoë Okafor" in text
    assert answer.sources == []
    assert graph.ask("How many videos are there?", model=Says("1")).answer == "1"


class Says(ChatModel):
    def __init__(self, text):
        self.text = text

    def _generate(self, messages, max_tokens):
        return self.text


def test_a_named_file_is_the_scope(graph):
    _, _, answer = ask(graph, "What is said in Old Meeting.mp4?")
    assert [source.video_id for source in answer.sources] == ["n"]


def test_speakers_and_sounds_are_told(graph):
    text, _, answer = ask(graph, "What does the CEO say?", None, 4096)
    assert "(0:00.0) CEO: Lunch is at noon. (0:01.0) (laughter)" in text
    assert [source.chunk_id for source in answer.sources] == ["memo"]


def test_one_file_is_never_said_to_hold_nothing(graph):
    text, _, answer = ask(graph, "¿Hay un elefante?", ["n"], 4096)
    assert "Lunch is at noon." in text and answer.sources


def test_a_summary_gets_every_sentence_and_frames_from_all_over(graph):
    model = Listener()
    graph.ask("Summarise this video.", video_ids=["m"], model=model)
    prompt = model.prompts[-1]
    assert re.findall(r"item(\d+)", prompt.text) == [str(n) for n in range(SENTENCES)]
    assert len(prompt.images) == model.most_pictures
    assert {int(image) // 10 for image in prompt.images} == set(range(12))
    assert model.max_tokens > 1000


@pytest.mark.parametrize("context_tokens", [2048, 4096])
def test_a_transcript_that_is_too_long_is_summarised_in_parts(graph, context_tokens):
    model = Listener(context_tokens)
    *steps, _ = graph.ask_stream("Summarise meeting.mp4", model=model)
    assert "summarise" in [step.name for step in steps]
    read = re.findall(r"item(\d+)", " ".join(prompt.text for prompt in model.prompts[1:-1]))
    assert set(map(int, read)) == set(range(SENTENCES))
    assert "item0 to" in model.prompts[-1].text and "to item59" in model.prompts[-1].text
    assert model.prompts[-1].images


def test_before_it_appears_counts_from_the_first_frame_that_shows_it(graph):
    text, shown, answer = ask(graph, "What happens just before the car appears?", None, 8000)
    assert "the seconds before 0:38.0" in text
    assert {33, 34, 35, 36, 37, 38} <= set(shown)
    assert answer.sources[1].node_ids == ("f33", "f34", "f35", "f36", "f37")


def test_a_small_context_keeps_both_ends_of_the_flashback(graph):
    _, shown, _ = ask(graph, "What happens just before the car appears?", None, 4096)
    assert {33, 37, 38} <= set(shown)


@pytest.mark.parametrize("name", ["Zoë Okafor", "Zoe", "Okafor"])
def test_a_named_person_gets_the_moments_that_they_are_in(graph, name):
    text, shown, answer = ask(graph, f"When does {name} appear?", None, 8000)
    assert [source.node_ids for source in answer.sources] == [("f70", "f71", "f72"), ("f90",)]
    assert shown == [70, 71, 72, 90] and "Tagged: Zoë Okafor" in text
    text, shown, _ = ask(graph, f"What happens just before {name} arrives?", None, 8000)
    assert "the seconds before 1:10.0" in text and {65, 69, 70} <= set(shown)


@pytest.mark.parametrize("context_tokens", [600, 1000, 1700, 2500, 3300, 5000, 17_000, 40_000])
@pytest.mark.parametrize("question", ["Why is the car there?", "Summarise.", "From 0:00 to 2:00?"])
def test_the_context_is_filled_and_never_passed(graph, question, context_tokens):
    model = Listener(context_tokens)
    graph.ask(question, video_ids=["m"], model=model)
    assert not model.fits([model.prompts[-1]], model.max_tokens + 800)
