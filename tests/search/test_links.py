from fractions import Fraction

from lance_mmkg.search.moment import time_fragment


def test_a_link_stays_inside_its_pictures():
    period = Fraction(1001, 30000)
    for number in range(1, 100_000, 37):
        stored = [round(float(each * period), 6) for each in (number, number + 5)]
        start, end = map(Fraction, time_fragment(*stored).removeprefix("#t=").split(","))
        assert (start // period, -(-end // period)) == (number, number + 5)


def test_round_times_are_not_moved():
    assert time_fragment(4.03, 8.2) == "#t=4.03,8.2"
    assert time_fragment(1.0011, 1.0011) == "#t=1.002"
