"""Counting subgraphs of a forum, with about the sizes and the shapes of LSQB at scale 0.1."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from made_up_edges import edges, one_each, skewed
from suite import Question, Suite, TableGraph

CITIES, COUNTRIES, TAGS, TOPICS = 1343, 111, 16_080, 71
STAR = "(:Tag)<-[:TAGGED]-(m:Message)-[:WRITTEN_BY]->(:Person)"
RETAGGED = "(t:Tag)<-[:TAGGED]-(:Message)<-[:REPLIES_TO]-(reply:Message)-[:TAGGED]->(u:Tag)"
FRIENDS_OF_FRIENDS = "(a:Person)-[:KNOWS]-(:Person)-[:KNOWS]-(c:Person)-[:INTERESTED_IN]->(:Tag)"
COMPATRIOTS = " ".join(
    f"MATCH ({person}:Person)-[:LIVES_IN]->(:City)-[:CITY_IN]->(n)" for person in "abc"
)
PATTERNS = {
    "A path of seven edges": """MATCH (:Country)<-[:CITY_IN]-(:City)<-[:LIVES_IN]-(:Person)
        <-[:HAS_MEMBER]-(:Forum)-[:HOLDS]->(:Message)<-[:REPLIES_TO]-(:Message)
        -[:TAGGED]->(:Tag)-[:ABOUT]->(:Topic)""",
    "Replies between friends (a square)": """MATCH (a:Person)-[:KNOWS]-(b:Person),
        (a)<-[:WRITTEN_BY]-(:Message)-[:REPLIES_TO]->(:Message)-[:WRITTEN_BY]->(b)""",
    "Triangles within a country": f"""MATCH (n:Country) {COMPATRIOTS}
        MATCH (a)-[:KNOWS]-(b)-[:KNOWS]-(c)-[:KNOWS]-(a)""",
    "A star": f"MATCH {STAR}, (m)<-[:LIKES]-(:Person), (m)<-[:REPLIES_TO]-(:Message)",
    "Replies with another tag": f"MATCH {RETAGGED} WHERE t <> u",
    "Interests of friends of friends": f"MATCH {FRIENDS_OF_FRIENDS} WHERE a <> c",
    "A star with optional arms": f"""MATCH {STAR} OPTIONAL MATCH (m)<-[:LIKES]-(:Person)
        OPTIONAL MATCH (m)<-[:REPLIES_TO]-(:Message)""",
    "Replies that drop a tag (anti-join)": f"""MATCH {RETAGGED}
        WHERE NOT (reply)-[:TAGGED]->(t) AND t <> u""",
    "Interests of strangers two steps away (anti-join)": f"""MATCH {FRIENDS_OF_FRIENDS}
        WHERE NOT (a)-[:KNOWS]-(c) AND a <> c""",
}
QUESTIONS = [Question(name, f"{match} RETURN count(*)") for name, match in PATTERNS.items()]


def build(folder: Path, scale: float) -> Suite:
    random = np.random.default_rng(1)
    people, forums, posts, replies = (int(n * scale) for n in (1700, 17_000, 170_000, 205_000))
    messages = posts + replies

    def between(sources: int, targets: int, count: float, skew: float = 1.0) -> pa.Table:
        size = int(count * scale)
        return edges(skewed(random, sources, size, skew), skewed(random, targets, size))

    friends = np.sort(skewed(random, people, int(37_000 * scale), 2.5).reshape(-1, 2)).T
    friends = friends[:, friends[0] != friends[1]]
    sizes = {"Person": people, "Forum": forums, "Message": messages, "Tag": TAGS}
    sizes |= {"Topic": TOPICS, "City": CITIES, "Country": COUNTRIES}
    graph = TableGraph(
        {label: pa.table({"id": np.arange(size)}) for label, size in sizes.items()},
        {
            ("Person", "KNOWS", "Person"): edges(*friends),
            ("Person", "LIVES_IN", "City"): one_each(skewed(random, CITIES, people)),
            ("Person", "INTERESTED_IN", "Tag"): between(people, TAGS, 39_000),
            ("Person", "LIKES", "Message"): between(people, messages, 110_000, 2),
            ("City", "CITY_IN", "Country"): one_each(skewed(random, COUNTRIES, CITIES, 4)),
            ("Forum", "HAS_MEMBER", "Person"): between(forums, people, 265_000, 2),
            ("Forum", "HOLDS", "Message"): edges(skewed(random, forums, posts), np.arange(posts)),
            ("Message", "WRITTEN_BY", "Person"): one_each(skewed(random, people, messages)),
            ("Message", "TAGGED", "Tag"): between(messages, TAGS, 290_000, 1.5),
            ("Message", "REPLIES_TO", "Message"): edges(
                np.arange(posts, messages), skewed(random, posts, replies, 3)
            ),
            ("Tag", "ABOUT", "Topic"): one_each(skewed(random, TOPICS, TAGS)),
        },
    )
    return graph.suite(QUESTIONS, folder)
