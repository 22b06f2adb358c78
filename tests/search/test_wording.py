import pytest
from lance_mmkg.search.moment import clock
from lance_mmkg.search.wording import Wording, read_query
from lance_mmkg.search.words import keywords, stems


@pytest.mark.parametrize(
    ("query", "topic", "speech", "pictures"),
    [
        ("When did the speaker mention the budget?", "the budget", True, False),
        ("What did they say about taxes?", "taxes", True, False),
        ("When does John F. Kennedy talk about taxes?", "taxes", True, False),
        ("a sign that says stop", "a sign that says stop", False, False),
        ("What is the rabbit doing?", "the rabbit", False, False),
        ("How many dogs are there?", "dogs", False, False),
        ("what you can do", "what you can do", False, False),
        ("Where is Greenbelt mentioned?", "Greenbelt", True, False),
        ("\u201cto be or not\u201d", "to be or not", True, False),
        ("When does the red car appear?", "the red car", False, True),
        ("when do we see a dog", "a dog", False, True),
        ("Show me  the scene where a tower\nfalls", "a tower falls", False, False),
        ("a woman talks to operators", "a woman talks to operators", False, False),
        ("\u5317\u4eac\u7684\u9884\u7b97", "\u5317\u4eac\u7684\u9884\u7b97", False, False),
        ("???", "???", False, False),
    ],
)
def test_the_topic_is_found_inside_a_question(query, topic, speech, pictures):
    assert read_query(query) == Wording(topic, speech, pictures)


@pytest.mark.parametrize(
    "query",
    [
        "When does the red car appear on screen?",
        "At which point in the recording can you spot the red car?",
        "I\u2019m looking for the bit with the red car in it",
        "the red car comes into view",
        "Is the red car visible anywhere in the video?",
        "Can you show me the part where the red car shows up for the first time?",
        "Which scene shows the red car?",
        "Do we ever see the red car?",
        "Find all clips with the red car, please",
        "Where in the video is the red car first seen?",
        "when's the red car on screen",
        "Point me to the red car",
    ],
)
def test_layers_of_wording_leave_one_topic(query):
    assert read_query(query).topic == "the red car"


@pytest.mark.parametrize(
    "query",
    [
        "a bird looking into the camera",
        "show jumping",
        "a child on a slide",
        "a car seen from above",
        "the water slide",
        "a slide with bullet points",
        "猫が映画を見る",
    ],
)
def test_a_description_is_kept_whole(query):
    assert read_query(query) == Wording(query, False, False)


@pytest.mark.parametrize(
    "query",
    [
        "the slide about taxes",
        "Which slide talks about taxes?",
        "Is there a slide on taxes?",
        "where's the slide with taxes on it",
        "the slide where they explain taxes",
        "Which slide are taxes on?",
        "a slide that introduces taxes",
        "slide regarding taxes",
    ],
)
def test_a_topic_may_be_written_on_something(query):
    assert read_query(query) == Wording("taxes", False, False, "slide")


@pytest.mark.parametrize(
    ("query", "topic"),
    [
        ("赤い車はいつ画面に映りますか", "赤い車"),
        ("赤い車が映っている場面", "赤い車"),
        ("빨간 차는 언제 화면에 나오나요?", "빨간 차"),
        ("고양이가 나오는 장면", "고양이"),
    ],
)
def test_a_japanese_or_korean_question_leaves_its_topic(query, topic):
    assert read_query(query) == Wording(topic, False, True)


def test_words_compare_without_case_accents_or_endings():
    assert (
        stems("The CAFE\u0301\u2019s budgets") == stems("caf\u00e9 budgeting") == ["cafe", "budget"]
    )


@pytest.mark.parametrize(
    ("seconds", "shown"), [(7.48, "0:07.5"), (59.96, "1:00.0"), (3725, "1:02:05.0")]
)
def test_clock(seconds, shown):
    assert clock(seconds) == shown


def test_a_colon_parts_two_words():
    assert keywords("Agenda:the budget") == ["agenda", "budget"]
