"""Once fetched, a model loads with no word to the hub."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from lance_mmkg.models.hub import hub_file, model_source

LOAD_ALL = """
from lance_mmkg.models import DEFAULT_SPEECH_MODEL, SentenceModel, picture_model
from lance_mmkg.models import chat_local, clip, detector, names, whisper

picture_model().embed_texts(["a cat"])
SentenceModel().embed(["a cat"])
clip.Clip(picture_model().name, "cpu")
whisper._load(DEFAULT_SPEECH_MODEL)
detector._in_int8()
detector._in_torch()
names._load()
chat_local._load("HuggingFaceTB/SmolVLM-256M-Instruct")
"""


def test_a_default_model_is_fetched_at_its_pinned_revision():
    folder = hub_file("facebook/detr-resnet-50", "config.json").parent
    assert folder.name == "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    assert model_source("facebook/detr-resnet-50") == str(folder)
    assert model_source("someone/else") == "someone/else"


def test_cached_models_make_no_request():
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    exec(LOAD_ALL)
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        loaded = subprocess.run([sys.executable, "-c", LOAD_ALL], env=os.environ | address)
        hub.shutdown()
    assert (loaded.returncode, requests) == (0, [])
