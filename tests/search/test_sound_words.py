"""Sounds are found in a user's own words."""

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.search.sounds import sounds_meant

WORDS = {
    "laughter": "people laughing|everyone laughs|the funniest bits|all the funny moments|giggles|"
    "somebody cracks up|the audience laughs at the joke|Gelächter|rires|смех|笑声",
    "applause": "clapping|a round of applause|a standing ovation|aplausos|аплодисменты|掌声",
    "music": "a song|background music|someone playing the piano|música|Musik|音乐",
    None: "a sad moment|the audience|smiling|the music industry|an instrument panel|a funny hat|"
    "a crack in the wall|a single bicycle|the slaughterhouse|a harbour",
}


@pytest.mark.parametrize("sound", WORDS)
def test_everyday_words_name_a_sound(sound):
    topics = WORDS[sound].split("|")
    assert {t: sounds_meant(t) for t in topics} == {t: {sound} - {None} for t in topics}


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    graph = MediaGraph.create(tmp_path_factory.mktemp("show") / "graph", embedding_dim=2)
    segments = [
        ("said", 0, 4, "We sell music lessons."),
        ("laughter", 4, 5, None),
        ("rest", 5.5, 35, None),
        ("laughter again", 6, 7, None),
        ("music", 20, 30, None),
    ]
    columns, node = (
        ("id", "start_time", "end_time", "text"),
        {"asset_id": "a", "type": "AUDIO_SEGMENT"},
    )
    heard = {"laughter": "laughter", "laughter again": "laughter", "music": "music"}
    graph.append(
        [node | dict(zip(columns, segment, strict=True)) for segment in segments],
        entities=[{"id": name, "type": "SOUND", "name": name} for name in ("laughter", "music")],
        semantic_edges=[
            {"source_id": id_, "target_id": name, "type": "CONTAINS"} for id_, name in heard.items()
        ],
    )
    return graph


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("laughter", (4, 7, "[laughter]")),
        ("When does everyone laugh?", (4, 7, "[laughter]")),
        ("funny moments", (4, 7, "[laughter]")),
        ("Where can I hear a song?", (20, 30, "[music]")),
        ("Who talks about music?", (0, 4, "We sell music lessons.")),
    ],
)
def test_search_gives_a_sound_on_its_own_times(show, query, expected):
    best = show.search(query)[0]
    assert (best.timestamp_start, best.timestamp_end, best.content) == expected
    assert best.chunk_type == "audio" and best.score > 0.5
