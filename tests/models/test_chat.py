"""The chat client's handling of what servers do. Real models are in test_chat_models.py."""

import base64
import io
import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx2
import pytest
from lance_mmkg.enrichers.captions import caption
from lance_mmkg.errors import ModelError
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.models import Message
from PIL import Image
from support.chat_server import HANG_UP, Response, says, scripted_server

HELLO = [Message("user", "Hello")]
JPEG = encode_jpeg(Image.new("RGB", (8, 8)))


def test_an_openrouter_key_alone_does_not_choose_openrouter(configure):
    assert configure(OPENROUTER_API_KEY="key").name == "ollama:llava"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LLM_PROVIDER": "olama"}, "expected ollama, openrouter, openai, local"),
        ({"LLM_PROVIDER": "openrouter"}, "OPENROUTER_API_KEY"),
        ({"LLM_PROVIDER": "openai", "LLM_MODEL": "m"}, "LLM_BASE_URL"),
        ({"LLM_BASE_URL": "http://example.invalid/v1"}, "LLM_MODEL"),
        ({"LLM_BASE_URL": "example.invalid:80", "LLM_MODEL": "m"}, "http://"),
        ({"LLM_CONTEXT_TOKENS": "4k"}, "LLM_CONTEXT_TOKENS is '4k'"),
        ({"LLM_API_KEY": "\N{LEFT DOUBLE QUOTATION MARK}key"}, "not plain ASCII"),
    ],
)
def test_a_bad_setting_is_named(configure, variables, message):
    with pytest.raises(ModelError, match=message):
        configure(**variables)


def test_a_picture_goes_as_a_small_base64_jpeg_without_its_tags(configure):
    exif, photo = Image.Exif(), io.BytesIO()
    exif[0x010E] = "taken at home"
    Image.new("RGB", (2000, 1000)).save(photo, "JPEG", exif=exif)
    with scripted_server(says(" Black. ")) as server:
        chat = configure(LLM_PROVIDER=f" {server.url}/ ", LLM_MODEL="m", LLM_API_KEY="key\n")
        assert chat.reply([Message("user", "What?", [photo.getvalue()])]) == "Black."

    (request,) = server.requests
    assert request["path"] == "/v1/chat/completions"
    assert request["headers"]["Authorization"] == "Bearer key"
    image, text = request["body"]["messages"][0]["content"]
    sent = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/jpeg;base64,"))
    assert Image.open(io.BytesIO(sent)).size == (768, 384)
    assert b"taken at home" not in sent
    assert text == {"type": "text", "text": "What?"}


def test_a_key_goes_only_to_its_own_provider(ollama):
    with scripted_server(says("Hi")) as server:
        ollama(server.url, OPENROUTER_API_KEY="secret", OPENAI_API_KEY="secret").reply(HELLO)
    assert server.requests[0]["headers"]["Authorization"] is None
    assert "provider" not in server.requests[0]["body"]


@pytest.fixture
def openrouter(monkeypatch):
    """Keeps requests on this machine, and gives those that would have left it."""
    requests = []

    async def answer(transport, request):
        requests.append(request)
        return httpx2.Response(200, json=says("Hi").body)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", answer)
    return requests


@pytest.mark.parametrize(
    ("base_url", "host"),
    [
        ("", "openrouter.ai"),
        ("http://127.0.0.1:11434/v1", "openrouter.ai"),
        ("http://openrouter.ai/api/v1", "openrouter.ai"),
        ("https://openrouter.ai.example.invalid/v1", "openrouter.ai"),
        ("https://openrouter.ai@example.invalid/v1", "openrouter.ai"),
        ("https://eu.openrouter.ai/api/v1", "eu.openrouter.ai"),
    ],
)
def test_openrouters_key_goes_only_to_openrouter(configure, openrouter, base_url, host):
    settings = {"LLM_BASE_URL": base_url, "OPENROUTER_API_KEY": "secret", "LLM_API_KEY": "other"}
    configure(LLM_PROVIDER="openrouter", **settings).reply(HELLO)
    (request,) = openrouter
    assert str(request.url) == f"https://{host}/api/v1/chat/completions"
    assert request.headers["Authorization"] == "Bearer secret"
    assert json.loads(request.content)["provider"] == {"data_collection": "deny"}


def test_data_collection_is_denied_however_openrouter_is_chosen(configure, openrouter):
    configure(LLM_PROVIDER="https://openrouter.ai/api/v1", LLM_MODEL="m").reply(HELLO)
    assert json.loads(openrouter[0].content)["provider"] == {"data_collection": "deny"}


def test_neither_a_proxy_nor_a_redirect_takes_a_prompt_elsewhere(ollama):
    with scripted_server(says("Mine now")) as elsewhere:
        moved = Response("", 307, {"Location": f"{elsewhere.url}/chat/completions"})
        with scripted_server(moved) as server, pytest.raises(ModelError, match="307"):
            ollama(server.url, http_proxy=elsewhere.url, no_proxy="").reply(HELLO)
    assert not elsewhere.requests


@pytest.mark.parametrize(
    "failure",
    [
        *(Response("busy", status) for status in (408, 429, 500, 502, 503, 504, 529)),
        HANG_UP,
        says("Half a", "error"),
        Response({"error": {"code": 429, "message": "busy"}}),
        Response({"choices": [{"error": {"code": 502}, "message": {"content": "Half a"}}]}),
    ],
)
def test_a_passing_failure_is_retried(ollama, waits, failure):
    with scripted_server(failure, failure, says("Hi")) as server:
        assert ollama(server.url).reply(HELLO) == "Hi"
    assert waits == [0.5, 1]


def test_retry_after_is_honoured_as_seconds_and_as_a_date(ollama, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=59), usegmt=True)
    busy = [Response("", 429, {"Retry-After": value}) for value in ("7", date, "soon")]
    with scripted_server(*busy, says("Hi")) as server:
        assert ollama(server.url).reply(HELLO) == "Hi"
    assert waits == [7, pytest.approx(45, abs=14), 2]


@pytest.mark.parametrize(
    ("failure", "message", "attempts"),
    [
        (Response("down\nfor now", 503), "503: down for now", 4),
        (Response("", 429, {"Retry-After": "3600"}), "a wait of 3600 s", 1),
        (Response({"error": {"code": 402, "message": "no credit"}}), "402: no credit", 1),
        (Response({"error": "model not found"}, 404), "ollama pull llava", 1),
        (Response({"error": {"message": "bad key hunter2"}}, 401), r"bad key \*\*\*$", 1),
        (Response("<html>"), "not a chat completion", 1),
        (Response({"choices": []}), "not a chat completion", 1),
    ],
)
def test_a_lasting_failure_names_its_cause(ollama, waits, failure, message, attempts):
    with scripted_server(failure) as server, pytest.raises(ModelError, match=message):
        ollama(server.url, LLM_API_KEY="hunter2").reply(HELLO)
    assert len(server.requests) == attempts


def test_an_unreachable_or_silent_server_says_what_to_do(ollama):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        chat = ollama(f"http://me:hunter2@127.0.0.1:{port.getsockname()[1]}/v1", LLM_TIMEOUT="1")
        with pytest.raises(ModelError, match=r"ollama serve.*LLM_PROVIDER=local") as refused:
            chat.reply(HELLO)
        assert "hunter2" not in str(refused.value)
        port.listen()
        with pytest.raises(ModelError, match="no reply in 1 s; LLM_TIMEOUT"):
            chat.reply(HELLO)


def test_a_prompt_past_the_context_is_refused_unsent(ollama):
    with scripted_server(says("Hi")) as server:
        chat = ollama(server.url)
        assert chat.fits([Message("user", "Look", [JPEG] * 4)])
        with pytest.raises(ModelError, match="LLM_CONTEXT_TOKENS"):
            chat.reply([Message("user", "Look", [JPEG] * 5)])
    assert not server.requests


@pytest.mark.parametrize(
    ("reply", "stored"),
    [
        ("In this image we can see a cat.", "A cat."),
        ("A cat\nsleeps. It is grey. Behind it there", "A cat sleeps. It is grey."),
        ("<think>It is a pet. So: a cat.</think> A cat.", "A cat."),
        ("A cat. " + "It goes on and on, " * 20 + "and ends.", "A cat."),
        ("A sign that reads 3.5", "A sign that reads 3.5"),
    ],
)
def test_a_caption_is_whole_sentences_without_a_preamble(ollama, reply, stored):
    with scripted_server(says(reply)) as server:
        assert caption(JPEG, ollama(server.url)) == stored


def test_an_empty_caption_is_an_error(ollama):
    with scripted_server(says(None)) as server, pytest.raises(ModelError, match="empty caption"):
        caption(JPEG, ollama(server.url))
