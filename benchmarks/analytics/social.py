"""A social graph of the shape of prrao87/graph-benchmark's, and that benchmark's nine questions."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from made_up_edges import edges, one_each, skewed
from suite import Question, Suite, TableGraph

CITIES, STATES, COUNTRIES, INTERESTS = 7117, 273, 3, 41
LIKES = "toLower(i.name) = toLower($interest)"
FOLLOWED = "MATCH (f:Person)-[:FOLLOWS]->(p:Person)"
IN_COUNTRY = "(p:Person)-[:LIVES_IN]->(c:City)-[:CITY_IN]->(:State)-[:STATE_IN]->(n:Country)"
FANS = f"""MATCH (p:Person)-[:HAS_INTEREST]->(i:Interest)
    WHERE {LIKES} AND toLower(p.gender) = toLower($gender)
    WITH p, i MATCH (p)-[:LIVES_IN]->(c:City)"""
FANS_IN_ONE_PATTERN = f"""MATCH (i:Interest)<-[:HAS_INTEREST]-(p:Person)-[:LIVES_IN]->(c:City)
    WHERE {LIKES} AND toLower(p.gender) = toLower($gender)"""
TWO_STEPS = "MATCH (a:Person)-[:FOLLOWS]->(b:Person)-[:FOLLOWS]->(c:Person)"

QUESTIONS = [
    Question(
        "The three most followed",
        f"{FOLLOWED} RETURN p.id AS id, p.name, count(f) AS n ORDER BY n DESC, id LIMIT 3",
    ),
    Question(
        "The city of the most followed",
        f"""{FOLLOWED} WITH p, count(f) AS n ORDER BY n DESC, p.id LIMIT 1
        MATCH (p)-[:LIVES_IN]->(c:City) RETURN p.name, n, c.name, c.country""",
        lance_graph=f"""{FOLLOWED}-[:LIVES_IN]->(c:City)
        RETURN p.name, count(f.id) AS n, c.name, c.country ORDER BY n DESC LIMIT 1""",
    ),
    Question(
        "A country's youngest cities",
        f"""MATCH {IN_COUNTRY} WHERE n.name = $country
        RETURN c.name AS city, avg(p.age) AS age ORDER BY age, city LIMIT 5""",
        parameters={"country": "Country 1"},
    ),
    Question(
        "People of an age, by country",
        f"""MATCH {IN_COUNTRY} WHERE p.age >= $least AND p.age <= $most
        RETURN n.name AS country, count(n) AS people ORDER BY people DESC LIMIT 3""",
        parameters={"least": 30, "most": 40},
    ),
    Question(
        "Men in one city with an interest",
        f"{FANS} WHERE c.name = $city AND c.country = $country RETURN count(p)",
        parameters={
            "interest": "interest 7",
            "gender": "male",
            "city": "City 0",
            "country": "Country 0",
        },
        lance_graph=f"""{FANS_IN_ONE_PATTERN} AND c.name = $city AND c.country = $country
        RETURN count(p.id)""",
    ),
    Question(
        "Cities with most women of an interest",
        f"{FANS} RETURN count(p) AS n, c.name AS city, c.country ORDER BY n DESC, city LIMIT 5",
        parameters={"interest": "interest 3", "gender": "female"},
        lance_graph=f"""{FANS_IN_ONE_PATTERN}
        RETURN count(p.id) AS n, c.name AS city, c.country ORDER BY n DESC, city LIMIT 5""",
    ),
    Question(
        "The state with most of an age and interest",
        f"""MATCH (p:Person)-[:LIVES_IN]->(:City)-[:CITY_IN]->(s:State)
        WHERE p.age >= $least AND p.age <= $most AND s.country = $country
        WITH p, s MATCH (p)-[:HAS_INTEREST]->(i:Interest) WHERE {LIKES}
        RETURN count(p) AS n, s.name AS state, s.country ORDER BY n DESC, state LIMIT 1""",
        parameters={"least": 23, "most": 30, "country": "Country 1", "interest": "interest 9"},
        lance_graph=f"""MATCH
        (i:Interest)<-[:HAS_INTEREST]-(p:Person)-[:LIVES_IN]->(c:City)-[:CITY_IN]->(s:State)
        WHERE p.age >= $least AND p.age <= $most AND s.country = $country AND {LIKES}
        RETURN count(p.id) AS n, s.name AS state, s.country ORDER BY n DESC, state LIMIT 1""",
    ),
    Question("Two-step paths", f"{TWO_STEPS} RETURN count(*)"),
    Question(
        "Two-step paths, filtered by age",
        f"{TWO_STEPS} WHERE b.age < $young AND c.age > $old RETURN count(*)",
        parameters={"young": 50, "old": 25},
    ),
]


def named(prefix: str, count: int, **columns: pa.Array) -> pa.Table:
    names = [f"{prefix} {number}" for number in range(count)]
    return pa.table({"id": np.arange(count), "name": names, **columns})


def build(folder: Path, scale: float, lance_graph: str | None) -> Suite:
    random, people = np.random.default_rng(0), int(100_000 * scale)
    country_of_state = np.arange(STATES) % COUNTRIES
    state_of_city = np.arange(CITIES) % STATES
    countries = named("Country", COUNTRIES)
    # Ten follows each at random, and one person in 200 with about 2,700 followers.
    stars = random.choice(people, people // 200, replace=False)
    fans = random.integers(500, 5000, len(stars))
    followed = np.concatenate([random.integers(people, size=10 * people), stars.repeat(fans)])
    followers = random.integers(people, size=len(followed))
    others = followers != followed
    hobbyists = np.arange(people).repeat(random.integers(1, 5, people))
    graph = TableGraph(
        {
            "Person": named(
                "Person",
                people,
                gender=pa.array(random.choice(["Female", "Male"], people)),
                age=pa.array(random.integers(22, 56, people)),
            ),
            "City": named(
                "City", CITIES, country=countries["name"].take(country_of_state[state_of_city])
            ),
            "State": named("State", STATES, country=countries["name"].take(country_of_state)),
            "Country": countries,
            "Interest": named("Interest", INTERESTS),
        },
        {
            ("Person", "FOLLOWS", "Person"): edges(followers[others], followed[others]),
            ("Person", "LIVES_IN", "City"): one_each(skewed(random, CITIES, people)),
            ("Person", "HAS_INTEREST", "Interest"): edges(
                hobbyists, random.integers(INTERESTS, size=len(hobbyists))
            ),
            ("City", "CITY_IN", "State"): one_each(state_of_city),
            ("State", "STATE_IN", "Country"): one_each(country_of_state),
        },
    )
    return graph.suite(QUESTIONS, folder, lance_graph)
