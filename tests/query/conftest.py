import pytest
from lance_mmkg import CypherEngine, set_resident_budget
from support.small_graph import CONFIG, TABLES


@pytest.fixture(scope="session")
def engine():
    return CypherEngine(CONFIG, TABLES)


@pytest.fixture
def no_budget():
    """Nothing stays resident between queries."""
    budget = set_resident_budget(1)
    yield
    set_resident_budget(budget)
