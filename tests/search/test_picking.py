"""What `mmkg supercut` chooses."""

import pytest
from lance_mmkg.supercut import pick_moments

BICYCLE = "a bicycle leaning against a wall"
BUDGET = "When is the budget mentioned?"
ABSENT = "an elephant swimming"


def test_moments_are_picked_once_and_in_the_order_of_the_texts(footage):
    (seen,), (said,) = pick_moments(footage, [BICYCLE, BUDGET], per_text=1).values()
    assert seen.timestamp_start > 7.4
    assert said.chunk_id == "said-1"
    picks = pick_moments(footage, [BICYCLE, BICYCLE, f"Show me {BICYCLE}"], per_text=10)
    assert [len(moments) > 0 for moments in picks.values()] == [True, False]
    assert min(moment.score for moment in picks[BICYCLE]) >= 0.5


def test_a_quote_plays_alone_and_a_weak_match_not_at_all(footage, mmkg, tmp_path):
    done = mmkg("supercut", footage.uri, BUDGET, ABSENT, "-o", tmp_path / "a.mp4", "--json")
    assert (done.json["parts"], done.json["duration"]) == (1, pytest.approx(1.77, abs=0.05))
    assert done.err == f"warning: nothing is a likely match for {ABSENT!r}\n"
    refused = mmkg("supercut", footage.uri, ABSENT, "-o", tmp_path / "b.mp4")
    assert refused.code == 1 and ABSENT in refused.err
    assert not (tmp_path / "b.mp4").exists()
