import pytest
from lance_mmkg.graph import MediaGraph
from support.rows import DIM, asset


@pytest.fixture
def empty(tmp_path):
    return MediaGraph.create(tmp_path / "graph", DIM)


@pytest.fixture
def graph(empty):
    """Version 2 holds the asset a, and version 3 adds b."""
    empty.append(**asset("a"))
    empty.append(**asset("b"))
    return empty
