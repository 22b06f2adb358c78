"""The default models need neither PyTorch nor transformers."""

import filecmp
import json
import os
import subprocess
import sys

from lance_mmkg.models import DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper_export import convert_with_torch, export_whisper
from support.footage import ffmpeg
from support.meeting import MAN, say

PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(["open_clip", "timm", "torch", "torchvision", "transformers"]))
from lance_mmkg import MediaGraph, MediaIngestor, MmkgError

graph = MediaGraph.create(sys.argv[1])
MediaIngestor(graph).ingest(sys.argv[2])
print(graph.search("money", include_visual=False)[0].content)
try:
    MediaGraph.create(sys.argv[1] + "-other", model="ViT-B-32")
except MmkgError as error:
    print(error)
"""


def test_whisper_is_converted_as_its_own_converter_does(tmp_path):
    for convert in (export_whisper, convert_with_torch):
        (tmp_path / convert.__name__).mkdir()
        convert(DEFAULT_SPEECH_MODEL, tmp_path / convert.__name__)
    ours, theirs = tmp_path / "export_whisper", tmp_path / "convert_with_torch"
    assert filecmp.cmp(ours / "model.bin", theirs / "model.bin", shallow=False)
    for name in ("vocabulary.json", "tokenizer.json", "preprocessor_config.json"):
        assert filecmp.cmp(ours / name, theirs / name, shallow=False)
    own, due = (json.loads((folder / "config.json").read_bytes()) for folder in (ours, theirs))
    # Its own converter also signs its work.
    assert own | {"loader": None} == due | {"loader": None}


def test_ingest_and_search_work_from_first_use_and_another_model_names_its_extra(
    tmp_path, carphone
):
    sound = ["-f", "f32le", "-ar", 16_000, "-i", "-"]
    speech = say(MAN, "We must talk about the budget.").tobytes()
    ffmpeg("-i", carphone, *sound, "-t", 3, video := tmp_path / "talk.mp4", data=speech)
    command = [sys.executable, "-c", PROGRAM, tmp_path / "graph", video]
    environment = os.environ | {"MMKG_MODEL_CACHE": str(tmp_path / "models")}
    said, refusal = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert "budget" in said and 'pip install ".[torch]"' in refusal
