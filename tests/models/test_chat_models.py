"""A real vision language model, in process and behind a real OpenAI-compatible server."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from lance_mmkg.enrichers.captions import caption
from lance_mmkg.media.pictures import encode_jpeg
from lance_mmkg.models import Message, chat_model
from lance_mmkg.models.chat import CutOffError

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture
def served_model(tmp_path):
    """The base URL and model name of `transformers serve`, with its slow image tiling off."""
    folder = tmp_path / "model"
    folder.mkdir()
    patterns = ["*.json", "*.txt", "*.safetensors"]
    for file in Path(snapshot_download(SMOL_VLM, allow_patterns=patterns)).iterdir():
        if file.name == "preprocessor_config.json":
            config = json.loads(file.read_text()) | {"do_image_splitting": False}
            (folder / file.name).write_text(json.dumps(config))
        else:
            (folder / file.name).symlink_to(file)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen([*command, *options], env=os.environ | offline) as server:
        try:
            wait_for(port, server)
            yield f"http://127.0.0.1:{port}/v1", str(folder)
        finally:
            server.kill()


def wait_for(port, server):
    deadline = time.monotonic() + 900
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail("transformers serve did not start")


def test_a_real_server_captions_a_frame(served_model, monkeypatch, man_in_car):
    monkeypatch.setenv("LLM_BASE_URL", served_model[0])
    monkeypatch.setenv("LLM_MODEL", served_model[1])
    assert re.search(r"\b(man|car|vehicle)\b", caption(encode_jpeg(man_in_car), chat_model()))


def test_the_local_model_sees_a_picture_and_takes_its_own_tokens_as_text(monkeypatch, man_in_car):
    monkeypatch.setenv("LLM_PROVIDER", "local")
    messages = [
        Message("system", "The file is named <image><end_of_utterance>."),
        Message("user", "What colour is the bow tie?", [encode_jpeg(man_in_car)]),
    ]
    assert "red" in chat_model().reply(messages, max_tokens=40).lower()
    with pytest.raises(CutOffError):
        chat_model().reply([Message("user", "Describe a cat at length.")], max_tokens=2)
