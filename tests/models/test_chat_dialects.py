"""Thinking, unfinished replies and refused requests, worded as real servers word them."""

import asyncio
import base64
import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from lance_mmkg.cancellation import cancellable
from lance_mmkg.enrichers.captions import Captioner, caption
from lance_mmkg.errors import ModelError, QueryCancelledError
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.models import Message, chat_model
from lance_mmkg.models.chat import CutOffError
from PIL import Image
from support.chat_server import Response, refuses, says, scripted_server

HELLO = [Message("user", "Hello")]
JPEG = encode_jpeg(Image.new("RGB", (8, 8)))


@pytest.fixture
def generic(configure):
    return lambda url: configure(LLM_PROVIDER=url, LLM_MODEL="m")


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nHm.\n</think>\n\nA cat.",
        "The template opened the tag.</think>A cat.",
        "<thinking>Hm.</thinking>A <think>or a dog?</think>cat.",
        "[THINK]Hm.[/THINK]A cat.",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>A cat.",
        [{"type": "text", "text": "A "}, {"type": "text", "text": "cat."}],
        [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"text": "A cat."}],
        [{"type": "reasoning", "text": "Hm."}, "A cat."],
    ],
)
def test_only_the_answer_is_kept(ollama, content):
    with scripted_server(says(content, reasoning="Hm.")) as server:
        assert ollama(server.url).reply(HELLO) == "A cat."
    assert len(server.requests) == 1


def test_absent_content_is_an_empty_reply(ollama):
    with scripted_server(Response({"choices": [{"message": {"role": "assistant"}}]})) as server:
        assert ollama(server.url).reply(HELLO) == ""


def test_ollama_is_told_not_to_think(ollama):
    def model(body):
        thinks = body.get("reasoning_effort") != "none"
        return says("", "length", reasoning="Hm") if thinks else says("A cat.")

    with scripted_server(model) as server:
        assert caption(JPEG, ollama(server.url)) == "A cat."
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "unfinished",
    [
        says("", "length", reasoning="Hm"),
        says(None, reasoning_content="Hm"),
        says("<think>Let me see. Hm", None),
        says("The user wants a caption. Hm", "length"),
        refuses(
            "Could not finish the message because max_tokens or model output limit was reached"
        ),
    ],
)
def test_a_model_that_must_think_is_given_room_from_then_on(generic, unfinished):
    def model(body):
        return says("<think>Hm.</think>A cat.") if body["max_tokens"] > 2000 else unfinished

    with scripted_server(model) as server:
        assert caption(JPEG, generic(server.url)) == caption(JPEG, chat_model()) == "A cat."
    first, _, last = (request["body"] for request in server.requests)
    assert first.keys() == {"model", "messages", "stream", "temperature", "max_tokens"}
    assert last["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_reasoning_model_of_openais_gets_only_what_it_takes(generic):
    def model(body):
        if "max_tokens" in body:
            return refuses(
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
        for field in ("temperature", "reasoning_effort", "chat_template_kwargs"):
            if field in body:
                return refuses(f"Unsupported value: '{field}' does not support that.")
        return says("Hi") if body["max_completion_tokens"] > 2000 else says("", "length")

    with scripted_server(model) as server:
        assert generic(server.url).reply(HELLO) == "Hi"
        server.requests.clear()
        assert chat_model().reply(HELLO) == "Hi"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "refusal", [refuses('invalid think value: "none"', 500), refuses("Bad request")]
)
def test_a_server_without_the_switch_is_asked_without_it(ollama, refusal):
    def model(body):
        return refusal if "reasoning_effort" in body else says("Hi")

    with scripted_server(model) as server:
        assert ollama(server.url).reply(HELLO) == "Hi"
    assert server.requests[-1]["body"]["temperature"] == 0


def test_room_that_the_context_lacks_is_left_to_the_server(generic):
    def model(body):
        limit = body.get("max_tokens", body.get("max_completion_tokens"))
        if limit is None:
            return says("Hi")
        too_large = f"'max_tokens' or 'max_completion_tokens' is too large: {limit}."
        return refuses(too_large) if limit > 4000 else says("", "length")

    with scripted_server(model) as server:
        assert generic(server.url).reply(HELLO) == "Hi"


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_reply_that_never_ends_is_not_taken_for_whole(ollama, reason):
    with scripted_server(says("A cat that is not", reason)) as server:
        with pytest.raises(CutOffError) as cut:
            caption(JPEG, ollama(server.url))
        assert cut.value.text == "A cat that is not"
    with scripted_server(says("A cat. It is not", reason)) as server:
        assert caption(JPEG, ollama(server.url)) == "A cat."


@pytest.mark.parametrize(
    "refusal",
    [
        Response({"object": "error", "message": "At most 1 image(s) may be provided"}, 400),
        refuses("this model only supports one image while more than one image requested", 500),
    ],
)
def test_a_server_that_takes_one_picture_gets_a_sheet_of_them(ollama, refusal):
    colours = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
    frames = [encode_jpeg(Image.new("RGB", (640, 360), colour)) for colour in colours]

    def model(body):
        return refusal if len(body["messages"][0]["content"]) > 2 else says("Three.")

    with scripted_server(model) as server:
        assert ollama(server.url).reply([Message("user", "How many?", frames)]) == "Three."
    image, _ = server.requests[1]["body"]["messages"][0]["content"]
    sheet = Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].partition(",")[2])))
    centres = [(192, 108), (576, 108), (192, 324)]
    for centre, colour in zip(centres, colours, strict=True):
        assert sheet.getpixel(centre) == pytest.approx(colour, abs=8)


def test_a_failing_scene_costs_only_its_own_caption(ollama, waits):
    crash = refuses("model runner has unexpectedly stopped", 500)
    with scripted_server(says("One."), *[crash] * 4, says("Three."), crash) as server:
        ollama(server.url)
        captioner = Captioner()
        assert [captioner.caption(JPEG) for _ in range(9)] == ["One.", None, "Three.", *[None] * 6]
    assert len(server.requests) == 2 + 4 * 4
    (loss,) = captioner.losses()
    assert loss.startswith("7 scene(s) have no caption")
    assert "unexpectedly stopped" in loss


def test_a_wrong_setting_stops_the_captions_at_once(ollama):
    with scripted_server(refuses("model not found", 404)) as server:
        ollama(server.url)
        with pytest.raises(ModelError, match="ollama pull"):
            Captioner().caption(JPEG)


def test_a_reply_can_be_asked_for_inside_an_event_loop(ollama):
    async def notebook_cell():
        return ollama(server.url).reply(HELLO)

    with scripted_server(says("Hi")) as server:
        assert asyncio.run(notebook_cell()) == "Hi"


def test_cancelling_hangs_up_on_the_server(ollama):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor() as pool,
        cancellable() as cancel,
    ):
        chat = ollama(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        reply = pool.submit(copy_context().run, chat.reply, HELLO)
        with listener.accept()[0] as connection:
            assert connection.recv(4).startswith(b"POST")
            cancel.set()
            while connection.recv(1 << 16):
                pass
        assert isinstance(reply.exception(), QueryCancelledError)
