import pytest
from lance_mmkg.graph import MediaGraph
from support.company import add_company
from support.rows import DIM, asset
from support.s3 import recording_proxy, s3_server


@pytest.fixture
def empty(tmp_path):
    return MediaGraph.create(tmp_path / "graph", DIM)


@pytest.fixture
def graph(empty):
    """Version 2 holds the asset a, and version 3 adds b."""
    empty.append(**asset("a"))
    empty.append(**asset("b"))
    return empty


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def proxy(s3):
    with recording_proxy(s3) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Where the copies of remote index files go."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MMKG_INDEX_CACHE", str(folder))
    return folder


@pytest.fixture
def remote(s3, tmp_path):
    return MediaGraph.create(s3.uri(tmp_path.name), DIM, storage_options=s3.storage_options)


@pytest.fixture
def company(graph):
    return add_company(graph)
