"""`text_match` on plain tables, against BM25 worked out here."""

import math
import random

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, GraphConfig, QueryError

CONFIG = GraphConfig.builder().with_node_label("Note", "id").build()


def notes(texts, **columns):
    table = pa.table({"id": range(len(texts)), "text": pa.array(texts, pa.string()), **columns})
    return CypherEngine(CONFIG, {"Note": table})


def scores(engine, words):
    query = "MATCH (n:Note) RETURN text_match(n, $words) ORDER BY n.id"
    return engine.execute(query, {"words": words})[0].to_pylist()


def bm25(texts, phrases):
    documents = [text.split() if text else None for text in texts]
    lengths = [len(document) for document in documents if document]
    totals = [0.0] * len(texts)
    for phrase in set(phrases):
        size = len(phrase)
        counts = [
            sum(tuple(words[at : at + size]) == phrase for at in range(len(words))) if words else 0
            for words in documents
        ]
        holders = sum(map(bool, counts))
        rarity = math.log(1 + (len(lengths) - holders + 0.5) / (holders + 0.5))
        for row, count in enumerate(counts):
            if count:
                norm = 0.25 + 0.75 * len(documents[row]) * len(lengths) / sum(lengths)
                totals[row] += rarity * count * 2.2 / (count + 1.2 * norm)
    return totals


def test_scores_are_bm25_for_words_and_phrases():
    rng = random.Random(1)

    def words(most):
        return [f"w{int(rng.paretovariate(0.7)) % 40}" for _ in range(rng.randint(1, most))]

    texts = [rng.choice([None, "", *[" ".join(words(30))] * 6]) for _ in range(700)]
    engine = notes(texts)
    for _ in range(25):
        phrases = [tuple(words(3)) for _ in range(rng.randint(1, 3))]
        query = " ".join(f'"{" ".join(it)}"' if len(it) > 1 else it[0] for it in phrases)
        assert scores(engine, query) == pytest.approx(bm25(texts, phrases)), query


@pytest.mark.parametrize(
    ("words", "text", "matches"),
    [
        ("BUDGETING", "Two budgets.", True),
        ("resume", "her RE\u0301SUME\u0301", True),
        ("café", "the cafe\u2019s door", True),
        ("strasse lodz", "Straße", True),
        ("Łódź", "lodz", True),
        ("ΟΔΟΣ", "η οδός", True),
        ("argent", "l'argent", True),
        ("\uff21\uff29", "ai", True),
        ("bikes", "old_bikes.mp4", True),
        ("5", "up 3.5%", False),
        ("bud", "budget", False),
        ("the budget", "the weather", False),
        ("the", "the weather", True),
        ('"to be"', "To be, or not", True),
        ('"budget cut"', "the budgets were cut", False),
        ("\u201cbudget cuts\u201d", "a budget cut", True),
        ('"cut budget', "a budget cut", True),
        ("欧阳锋", "然后欧阳锋才走进会议室", True),
        ("欧阳锋", "欧洲的阳光和先锋", False),
        ("猫", "我的猫很可爱", True),
        ("김철수", "김철수가 들어왔습니다", True),
        ("サクラダ", "それからｻｸﾗﾀﾞファミリーが来ました", True),
        ("สมศักดิ์", "แล้วคุณสมศักดิ์ก็เข้ามา", True),
        ("iphone", "新しいiPhoneを買った", True),
        ("", "anything", False),
        ('"" * (', "anything", False),
        ("end", "x" * 70_000 + " end", True),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_counts_as_the_same_word(words, text, matches):
    assert [score > 0 for score in scores(notes([text, None]), words)] == [matches, False]


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("text_match(n, 'red') > 0", [0, 1]),
        ("0 < text_match(n, $words)", [0, 1]),
        ("text_match(n, 'red') <> 0", [0, 1]),
        ("text_match(n, 'red') > 0.5", [0]),
        ("text_match(n, 'red') >= 0", [0, 1, 2, 3]),
        ("text_match(n, 'red') > $below", [0, 1, 2, 3]),
        ("text_match(n, $nothing) > 0", []),
        ("text_match(n.title, 'red') > 0", [3]),
    ],
)
def test_a_condition_starts_from_the_index(condition, rows):
    texts = ["red red", "a long line about a red car", "blue", None]
    engine = notes(texts, title=["", "", None, "Red"])
    query = f"MATCH (n:Note) WHERE {condition} RETURN n.id"
    parameters = {"words": "red", "below": -1, "nothing": None}
    assert "WordLookup" in engine.explain(query, parameters)
    for rules in ([], ["index_lookup"]):
        assert engine.execute(query, parameters, disabled_rules=rules)[0].to_pylist() == rows


def test_the_words_may_differ_from_row_to_row():
    engine = notes(["red car", "blue car", None])
    pairs = """UNWIND ['blue', null, 'car', 'green'] AS words
        MATCH (n:Note) WHERE text_match(n, words) > 0 RETURN words + toString(n.id)"""
    for rules in ([], ["index_lookup"]):
        assert engine.execute(pairs, disabled_rules=rules)[0].to_pylist() == [
            "blue1",
            "car0",
            "car1",
        ]
    own = "MATCH (n:Note) RETURN text_match(n, n.text) > 0"
    assert engine.execute(own)[0].to_pylist() == [True, True, None]
    absent = "OPTIONAL MATCH (n:Note {id: 9}) RETURN text_match(n, 'car')"
    assert engine.execute(absent)[0].to_pylist() == [None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("text_match(toLower(n.text), 'a')", "give it the node or its property"),
        ("text_match(n, 1)", "text_match needs text"),
        ("text_match(n.id, 'a')", "text_match needs a node"),
        ("text_similarity(n, 'a')", "needs the models of a MediaGraph"),
        ("relevance(n, 'a')", "needs the models of a MediaGraph"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(QueryError, match=message):
        notes(["a"]).execute(f"MATCH (n:Note) RETURN {call}")
