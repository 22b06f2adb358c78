import pytest
from lance_mmkg import MediaGraph
from support.company import add_company, edge, entity, rows
from support.rows import DIM, asset
from support.server import running


@pytest.fixture
def served(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", DIM)
    graph.append(**asset("a"))
    with running(add_company(graph), ingestor=object()) as client:
        yield graph, client


def test_the_routes_extend_and_correct_the_graph(served):
    graph, client = served
    for route, body in [
        ("add-types", {"entities": ["PRODUCT"], "edges": {"MAKES": ["Company", "Product"]}}),
        (
            "link",
            {"entities": [entity("anvil", "PRODUCT")], "edges": [edge("acme", "MAKES", "anvil")]},
        ),
        ("tag", {"name": "Anvil", "type": "product", "video_id": "a"}),
        ("untag", {"name": "Anvil", "video_id": "a", "start": 1}),
        ("merge", {"entity_ids": ["ada", "ada-2"]}),
        ("update", {"table": "Entities", "rows": [{"id": "ada", "name": "Ada L."}]}),
        ("unlink", {"edges": [edge("ada", "WORKS_FOR", "acme")]}),
        ("delete", {"node_ids": ["a-f0"]}),
        ("drop-columns", {"table": "SemanticEdges", "columns": ["since"]}),
    ]:
        version = graph.version
        assert client.post(f"/{route}", json=body).status_code == 200
        assert graph.refresh() and graph.version == version + 1
    found = rows(graph, "MATCH (a:Entity)-->(b) RETURN a.name, b.name")
    assert found == [("Acme", "Anvil"), ("Ada L.", "Bob")]
    assert rows(graph, "MATCH (n:Media)-->(:Product) RETURN n.id") == [("a-clip",)]
    assert client.get("/schema").json() == graph.schema()


def test_a_bad_edit_is_refused_with_its_cause(served):
    graph, client = served
    for route, body, status, message in [
        ("delete", {"node_ids": ["x"]}, 404, "no node has the id 'x'"),
        ("merge", {"entity_ids": ["ada"]}, 422, "entity_ids"),
        ("link", {"edges": [edge("ada", "WORKS_FOR", "bob")]}, 400, "the label Company"),
        ("update", {"table": "Entities", "rows": [{"id": "ada", "name": [1]}]}, 400, "name"),
        ("update", {"table": "Assets", "rows": [{"id": "a", "source_url": "/a"}]}, 400, "library"),
    ]:
        response = client.post(f"/{route}", json=body)
        assert response.status_code == status
        assert message in response.json()["detail"]
    assert not graph.refresh()
