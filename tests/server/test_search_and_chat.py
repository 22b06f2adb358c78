import json

import pytest
from support.server import refusal

FIELDS = {
    "video_id",
    "chunk_id",
    "chunk_type",
    "timestamp_start",
    "timestamp_end",
    "content",
    "score",
    "frame_id",
    "url",
}
EVENTS = {"Accept": "text/event-stream"}


def search(client, **body):
    return client.post("/search", json=body).json()["results"]


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    blocks = [block.split("\n") for block in response.text.strip().split("\n\n")]
    return [
        (name.removeprefix("event: "), json.loads(data.removeprefix("data: ")))
        for name, data in blocks
    ]


def test_something_shown_is_found_with_a_url_that_plays(client, video_id):
    query = "a bicycle leaning against a wall"
    found = client.post("/search", json={"query": query, "top_k": 2}).json()
    assert found.keys() == {"query", "results"}
    assert (found["query"], len(found["results"])) == (query, 2)
    best = found["results"][0]
    assert best.keys() == FIELDS
    assert (best["video_id"], best["chunk_type"]) == (video_id, "visual")
    assert 5.4 < best["timestamp_start"] < best["timestamp_end"] <= 10
    assert client.get(best["url"]).headers["content-type"] == "video/mp4"


def test_something_said_is_found(client):
    best = search(client, query="when is the budget mentioned?")[0]
    assert (best["chunk_type"], best["timestamp_start"], best["timestamp_end"]) == ("audio", 2, 4)
    assert "budget" in best["content"]


def test_filters_reach_the_search(client, video_id):
    def kinds(**filters):
        return {hit["chunk_type"] for hit in search(client, query="the budget", **filters)}

    assert kinds(include_audio=False, video_ids=[video_id]) == {"visual"}
    assert kinds(include_visual=False) == {"audio"}
    assert kinds(video_ids=[]) == kinds(entities=[]) == set()
    unknown = client.post("/search", json={"query": "the budget", "entities": ["Nobody"]})
    assert refusal(unknown) == (404, "no entity has the id or name 'Nobody'")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{}", 422, "query: Field required"),
        ('{"query": "a", "topk": 1}', 422, "topk: Extra inputs are not permitted"),
        ('{"query": "a", "top_k": 0}', 422, "top_k: Input should be greater than or equal to 1"),
        ('{"query": "a", "top_k": true}', 422, "top_k: Input should be a valid integer"),
        ('{"query": "a", "top_k": NaN}', 422, "top_k"),
        ('{"query": "  "}', 400, "the query is empty"),
        ('{"query": "a", "include_audio": false, "include_visual": false}', 400, "nothing to"),
        ('{"query": "a", "video_ids": ["lost"]}', 404, "lost"),
        ('{"query": "a", "video_ids": ["\\ud800"]}', 422, "surrogate"),
        ('{"query": ', 422, "the body is not JSON"),
        ("[]", 422, "body: Input should be"),
        pytest.param(json.dumps({"query": "x" * 2001}), 422, "at most 2000", id="long"),
        pytest.param("[" * 100_000, 400, "parsing the body", id="deep"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(client, body, status, cause):
    response = client.post("/search", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_a_body_that_is_not_labelled_json_is_refused(client):
    response = client.post("/search", content='{"query": "a"}')
    assert refusal(response) == (
        422,
        "send the body with the header Content-Type: application/json",
    )


def test_a_conversation_cites_sources_and_continues(client, chat):
    first = client.post("/chat", json={"query": "What about the budget?"}).json()
    assert first.keys() == {"answer", "sources", "session_id"}
    assert "[1]" in first["answer"]
    assert first["sources"][0].keys() == FIELDS
    assert "budget" in first["sources"][0]["content"]

    chat.prompts.clear()
    body = {"query": "And the taxi?", "session_id": first["session_id"]}
    assert client.post("/chat", json=body).json()["session_id"] == first["session_id"]
    assert "What about the budget?" in str(chat.prompts)


def test_steps_are_streamed_before_the_answer(client, chat):
    *steps, (last, answer) = events(
        client.post("/chat", json={"query": "What about the budget?"}, headers=EVENTS)
    )
    assert [(kind, step["name"]) for kind, step in steps] == [
        ("step", name) for name in ("classify", "rewrite", "retrieve", "reason")
    ]
    assert (last, answer.keys()) == ("answer", {"answer", "sources", "session_id"})


def test_a_bad_question_is_refused_before_the_stream_starts(client, chat):
    response = client.post("/chat", json={"query": "Why?", "video_ids": ["lost"]}, headers=EVENTS)
    assert response.status_code == 404


def test_an_unreachable_model_says_what_to_do(client, no_chat_model):
    body = {"query": "What about the budget?"}
    status, detail = refusal(client.post("/chat", json=body))
    assert status == 503
    assert "LLM_PROVIDER=local" in detail
    assert events(client.post("/chat", json=body, headers=EVENTS))[-1] == (
        "error",
        {"detail": detail},
    )
