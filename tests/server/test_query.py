import base64
from decimal import Decimal

import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.server import Limits
from support.server import MARKUP, refusal, running

ARROW = "application/vnd.apache.arrow.stream"
FRAMES = "MATCH (n:Frame) RETURN n.id, n.start_time, n.blob_data ORDER BY n.start_time LIMIT $k"


def test_json_holds_the_rows_and_their_payloads(client, library):
    result = client.post("/query", json={"query": FRAMES, "parameters": {"k": 2}}).json()
    assert result["columns"] == ["n.id", "n.start_time", "n.blob_data"]
    assert len(result["rows"]) == 2
    for row in result["rows"]:
        (stored,) = library.payloads([row["n.id"]])
        assert row["n.blob_data"] == {
            "bytes": len(stored),
            "content_type": "image/jpeg",
            "base64": base64.b64encode(stored).decode(),
        }


@pytest.mark.parametrize("k", [0, 3])
def test_arrow_holds_the_same_table_as_the_library(client, library, k):
    response = client.post(
        "/query", json={"query": FRAMES, "parameters": {"k": k}}, headers={"Accept": ARROW}
    )
    assert response.headers["content-type"] == ARROW
    assert pa.ipc.open_stream(response.content).read_all() == library.query(FRAMES, {"k": k})


def test_a_picture_can_be_a_parameter(client, library):
    frame = library.query(FRAMES, {"k": 4}).to_pylist()[-1]
    body = {
        "query": "MATCH (n:Frame) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 1",
        "binary_parameters": {"q": base64.encodebytes(frame["n.blob_data"]).decode()},
    }
    assert client.post("/query", json=body).json()["rows"] == [{"n.id": frame["n.id"]}]


def test_text_parameters_stay_text(client, bikes):
    values = [f"@{bikes}", bikes.as_uri(), "' OR 1=1 //", MARKUP]
    body = {"query": "UNWIND $values AS v RETURN v", "parameters": {"values": values}}
    assert client.post("/query", json=body).json()["rows"] == [{"v": value} for value in values]


SIMILAR = "MATCH (n:Frame) RETURN visual_similarity(n, $q)"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"query": "MATCH (n:Frmae) RETURN n"}, 400, "Frame"),
        ({"query": "MATCH (n RETURN n"}, 400, "line 1"),
        ({"query": "CREATE (n:Person)"}, 400, "append"),
        ({"query": "MATCH (n:Clip) RETURN n.end_time + duration({days: 9000000})"}, 400, "time"),
        ({"query": "RETURN $missing"}, 400, "missing"),
        ({"query": "RETURN $x", "parameters": {"x": 10**30}}, 400, "x"),
        ({"query": SIMILAR, "parameters": {"q": [1.0, 2.0]}}, 400, "768"),
        ({"query": SIMILAR, "binary_parameters": {"q": "AAAA"}}, 400, "picture"),
        ({"query": SIMILAR, "binary_parameters": {"q": "?"}}, 422, "binary_parameters.q"),
        ({"query": "", "parameters": {"q": 1}, "binary_parameters": {"q": ""}}, 400, "both"),
        ({"cypher": "RETURN 1"}, 422, "query: Field required"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(client, body, status, cause):
    response = client.post("/query", json=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_a_result_past_a_limit_is_refused_whole(library):
    def run(cypher):
        return client.post("/query", json={"query": cypher})

    with running(library, limits=Limits(result_rows=3, result_bytes=2000)) as client:
        assert len(run("MATCH (n:Frame) RETURN n.id LIMIT 3").json()["rows"]) == 3
        assert refusal(run("MATCH (n:Frame) RETURN n.id LIMIT 4")) == (
            422,
            "the result is over the limit of 3 rows; use SKIP and LIMIT",
        )
        status, detail = refusal(run("MATCH (n:Clip) RETURN n.blob_data LIMIT 1"))
        assert status == 422
        assert "limit of 2000 bytes" in detail


def test_a_slow_query_is_stopped(library):
    nodes = ", ".join(f"({name}:Media)" for name in "abcdefghi")
    total = " + ".join(f"size({name}.id)" for name in "abcdefghi")
    with running(library, limits=Limits(query_seconds=0.2)) as client:
        response = client.post("/query", json={"query": f"MATCH {nodes} RETURN max({total})"})
    assert response.status_code == 422
    assert "time" in response.json()["detail"]


def test_json_counts_against_the_limit_on_a_results_size(library):
    body = {"query": "MATCH (n:Frame) RETURN n.embedding LIMIT 2"}
    with running(library, limits=Limits(result_bytes=10_000)) as client:
        status, detail = refusal(client.post("/query", json=body))
        assert client.post("/query", json=body, headers={"Accept": ARROW}).status_code == 200
    assert status == 422
    assert detail.startswith("as JSON, the result is over the limit of 10000 bytes")


def test_a_large_result_arrives_whole(client):
    response = client.post("/query", json={"query": "RETURN range(1, 400000) AS n"})
    assert int(response.headers["content-length"]) > 2 << 20
    assert response.json()["rows"] == [{"n": list(range(1, 400_001))}]


def test_a_decimal_and_its_sum_stay_exact(tmp_path, mmkg):
    price, query = "12345678901234567.89", "MATCH (a:Asset) RETURN a.price AS p, sum(a.price) AS s"
    graph = MediaGraph.create(tmp_path / "library", embedding_dim=2)
    graph.add_columns("Assets", pa.field("price", pa.decimal128(20, 2)))
    graph.append(assets=[{"id": "a", "name": "a", "price": Decimal(price)}])
    with running(graph) as client:
        rows = client.post("/query", json={"query": query}).json()["rows"]
    assert rows == mmkg("query", graph.uri, query, "--json").json == [{"p": price, "s": price}]
    assert f"{price}  {price}" in mmkg("query", graph.uri, query).out
