"""Search outside English and in other words, with the real models."""

import csv
import io
from contextlib import suppress
from pathlib import Path

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import UnreadableQueryError
from lance_mmkg.models import SentenceModel
from lance_mmkg.models.sentence_english import EnglishSentenceModel
from PIL import Image, ImageDraw, ImageFont
from support.searching import node

with (Path(__file__).parents[2] / "benchmarks/search_languages.tsv").open(encoding="utf-8") as file:
    CASES = list(csv.DictReader(file, delimiter="\t"))
LANGUAGES = list(dict.fromkeys(case["language"] for case in CASES))


def cases(language, kind):
    return [case for case in CASES if (case["language"], case["kind"]) == (language, kind)]


def with_speech(graph):
    said = [case for case in CASES if case["kind"] in ("said", "filler")]
    graph.append(
        [
            node(f"s{n}", "AUDIO_SEGMENT", 9 * n, 9 * n + 1, case["language"], text=case["answer"])
            for n, case in enumerate(said)
        ]
    )
    return graph


def heard(graph, query, language=None):
    return graph.search(query, 1, include_visual=False, video_ids=language and [language])[0]


def photos(graph, pictures):
    files = []
    for picture in pictures.values():
        picture.save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    vectors = graph.embedder.embed_images(files)
    graph.append(
        [
            node(name, "IMAGE", 0, 0, name) | {"blob_data": data, "embedding": vector}
            for name, data, vector in zip(pictures, files, vectors, strict=True)
        ]
    )
    return graph


def slide(title, *lines):
    picture = Image.new("RGB", (1280, 720), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((80, 60), title, "navy", ImageFont.load_default(64))
    for number, line in enumerate(lines):
        pen.text((100, 220 + 80 * number), f"- {line}", "black", ImageFont.load_default(38))
    return picture


SLIDES = {
    "kubernetes": slide("Kubernetes", "Pods and services", "Rolling updates"),
    "hiring": slide("Hiring plan", "Four engineers", "One designer"),
    "revenue": slide("Quarterly revenue", "Up 12% on last year", "Europe leads"),
}


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    return with_speech(MediaGraph.create(tmp_path_factory.mktemp("speech") / "graph"))


@pytest.fixture(scope="module")
def deck(tmp_path_factory):
    graph = photos(MediaGraph.create(tmp_path_factory.mktemp("deck") / "graph"), SLIDES)
    graph.append([node("said", "AUDIO_SEGMENT", 0, 1, "talk", text="Next slide, please.")])
    return graph


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    """A graph with the models of release 0.1.0. Tests must not write to it."""
    folder = tmp_path_factory.mktemp("english") / "graph"
    return with_speech(photos(MediaGraph.create(folder, model="ViT-B-16-SigLIP"), SLIDES))


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_was_never_said_is_no_match(speech, language):
    assert max(heard(speech, case["query"]).score for case in cases(language, "never said")) < 0.5


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_was_said_is_found_in_other_words_and_from_english(speech, language):
    said = cases(language, "said")
    found = [heard(speech, case["query"], language).content == case["answer"] for case in said]
    assert sum(found) >= 4
    best = heard(speech, "talking over the firm's budget", language)
    assert (best.content, best.score > 0.5) == (said[0]["answer"], True)


def test_scripts_that_the_model_lacks_match_only_by_their_words(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph")
    graph.append([node("s", "AUDIO_SEGMENT", 0, 1, "a", text="ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ")])
    assert heard(graph, "ᎣᏏᏲ ᏩᏙ").score < 0.5 < heard(graph, "ᏣᎳᎩ").score


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("欧阳锋", "我们聊了很久天气然后欧阳锋才走进会议室"),
        ("김철수", "날씨 이야기를 한참 하다가 김철수가 들어왔습니다"),
        ("サクラダ", "しばらく天気の話をしてからサクラダファミリーが来ました"),
        ("สมศักดิ์", "เราคุยเรื่องอากาศอยู่นานแล้วคุณสมศักดิ์ก็เข้ามา"),
    ],
)
def test_a_name_is_found_in_a_script_without_spaces(tmp_path, query, text):
    graph = MediaGraph.create(tmp_path / "graph")
    graph.append([node("s", "AUDIO_SEGMENT", 0, 1, "a", text=text)])
    assert heard(graph, query).score > 0.8


@pytest.mark.parametrize(
    "query",
    ["自行车", "自転車", "자전거", "велосипед", "دراجة هوائية", "ein Fahrrad", "une bicyclette"],
)
def test_pictures_are_found_in_any_language(footage, query):
    best = footage.search(query, include_audio=False)[0]
    assert (best.video_name, best.score > 0.5) == ("bikes.mp4", True)


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_is_never_shown_is_no_match(footage, language):
    queries = [case["query"] for case in cases(language, "never shown")]
    assert max(footage.search(query)[0].score for query in queries) < 0.5


@pytest.mark.parametrize(
    "wording",
    [
        "the slide about {}",
        "Which slide covers {}?",
        "the {} slide",
        "the slide with {}",
        "the slide where they explain {}",
        "the slide all about {}",
        "the page of the deck dealing with {}",
        "die Folie über {}",
        "слайд про {}",
    ],
)
def test_a_slide_matches_only_its_own_subject(deck, wording):
    best = deck.search(wording.format("Kubernetes"))[0]
    assert (best.chunk_id, best.score > 0.5) == ("kubernetes", True)
    assert max(deck.search(wording.format(it))[0].score for it in ("Terraform", "holidays")) < 0.5


def test_a_slide_itself_can_be_asked_for(deck):
    assert deck.search("a presentation slide", include_audio=False)[0].score > 0.5


def test_a_question_about_the_red_car_does_not_lift_white_ones(shared_media, tmp_path):
    graph = MediaGraph.create(tmp_path / "graph")
    MediaIngestor(graph, speech=False).ingest(shared_media / "car-detection.mp4")
    for query in (
        "the red car",
        "When does the red car appear on screen?",
        "the red car makes an appearance in the video",
        "Когда на экране появляется красная машина?",
        "¿Cuándo aparece el coche rojo en pantalla?",
    ):
        likely = [moment for moment in graph.search(query) if moment.score > 0.5]
        assert likely, query
        assert all(14 <= m.timestamp_start < m.timestamp_end <= 20 for m in likely), query


@pytest.mark.parametrize(
    "query",
    [
        *("ракета", "红色的汽车", "a red 汽车", "سيارة", "\N{BICYCLE}", "Une voiture rouge"),
        *("ein rotes Fahrrad", "el perro pequeño", "chiếc xe màu đỏ", "żółty samochód"),
    ],
)
def test_english_models_refuse_what_they_cannot_read(english, query):
    similarity = "MATCH (f:Frame) RETURN visual_similarity(f, $text)"
    for ask in (
        lambda: english.search(query),
        lambda: english.search(query, include_visual=False),
        lambda: english.nearest(query),
        lambda: english.query(similarity, {"text": query}),
    ):
        with pytest.raises(UnreadableQueryError, match=r"only English.*mmkg reembed"):
            ask()


@pytest.mark.parametrize(
    "query",
    [
        *("Zoë and Łukasz", "a 5 μm filter", "???", "Łukasz Żółć", "Das Boot", "crème brûlée"),
        *("el nino", "los angeles skyline", "yin yang", "Erdoğan speaks", "leonardo da vinci"),
    ],
)
def test_english_models_still_take_names_and_symbols(english, query):
    assert english.search(query, 1)


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "tr"])
def test_english_models_take_no_foreign_text_for_a_match(english, language):
    scores = []
    for case in cases(language, "never said"):
        with suppress(UnreadableQueryError):
            scores.append(heard(english, case["query"]).score)
    assert max(scores) < 0.5


def test_english_models_still_find_english_and_exact_words(english):
    assert heard(english, "the firm's finances").content == cases("en", "said")[0]["answer"]
    assert heard(english, "Apfelkuchen").score > 0.5
    assert english.search("the slide about Terraform")[0].score < 0.5


def test_a_graph_keeps_its_models_until_it_is_embedded_again(english, tmp_path, mmkg):
    english.backup(tmp_path / "graph")
    graph = MediaGraph.create(tmp_path / "graph", exist_ok=True)
    slide("Holidays").save(tmp_path / "holidays.png")
    MediaIngestor(graph).ingest(tmp_path / "holidays.png")
    graph.enrich(video_ids=["ru"])
    models = ("ViT-B-16-SigLIP/webli", EnglishSentenceModel.name)
    assert (graph.embedding_model, graph.text_model) == models
    assert graph.search("holidays")[0].video_name == "holidays.png"

    assert "made 4 embedding(s) and 84 text vector(s)" in mmkg("reembed", graph.uri).out
    graph.refresh()
    models = ("ViT-B-16-SigLIP2/webli", SentenceModel.name)
    assert (graph.embedding_model, graph.text_model) == models
    assert graph.nearest("план найма", 1)["id"].to_pylist() == ["hiring"]
    assert heard(graph, "деньги фирмы", "ru").content == cases("ru", "said")[0]["answer"]
