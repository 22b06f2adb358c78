import os

import pytest
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.models import chat_model, chat_server


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    for variable in list(os.environ):
        if variable.startswith(("LLM_", "OPENROUTER_", "MMKG_PRECISION")):
            monkeypatch.delenv(variable)


@pytest.fixture
def configure(monkeypatch):
    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return chat_model()

    return set_variables


@pytest.fixture
def ollama(configure):
    return lambda url, **more: configure(LLM_PROVIDER="ollama", LLM_BASE_URL=url, **more)


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the chat client would have made."""
    seconds = []

    async def sleep(duration):
        seconds.append(duration)

    monkeypatch.setattr(chat_server, "sleep", sleep)
    return seconds


@pytest.fixture(scope="session")
def rabbit(bunny):
    return payload_pictures(bunny.read_bytes())[0]


@pytest.fixture(scope="session")
def man_in_car(carphone):
    return payload_pictures(carphone.read_bytes())[0]
