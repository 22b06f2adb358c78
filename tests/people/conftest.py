import pytest


@pytest.fixture(scope="session", autouse=True)
def models(people_models):
    """Every test here needs them."""


@pytest.fixture(scope="session")
def labelled(shared_media):
    return shared_media.parent / "labelled"
