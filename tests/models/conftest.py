import os

import pytest
from lance_mmkg.media.payloads import payload_pictures


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    for variable in list(os.environ):
        if variable.startswith(("LLM_", "OPENROUTER_", "MMKG_PRECISION")):
            monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def rabbit(bunny):
    return payload_pictures(bunny.read_bytes())[0]


@pytest.fixture(scope="session")
def man_in_car(carphone):
    return payload_pictures(carphone.read_bytes())[0]
