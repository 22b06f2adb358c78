import pytest
from support.footage import quiet_ingestor


@pytest.fixture
def ingestor(tmp_path):
    return quiet_ingestor(tmp_path / "graph")


@pytest.fixture(scope="session")
def bikes_graph(tmp_path_factory, bikes):
    ingestor = quiet_ingestor(tmp_path_factory.mktemp("bikes") / "graph")
    ingestor.ingest(bikes)
    return ingestor.graph
