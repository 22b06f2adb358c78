"""Models' files from Hugging Face. What was fetched before is used without a request."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class _Pin(NamedTuple):
    revision: str
    files: str = ""
    """What it needs, if a library loads the model from a folder."""


_WEIGHTS = "config.json model.safetensors"
_TOKENIZER = "added_tokens.json special_tokens_map.json tokenizer_config.json"
_MULTIMODAL = (
    f"{_WEIGHTS} {_TOKENIZER} generation_config.json merges.txt preprocessor_config.json "
    "tokenizer.json vocab.json"
)
_WHISPER = f"{_MULTIMODAL} normalizer.json"

# A graph records only a model's name, so that name must always mean the same weights.
_PINS = {
    "timm/ViT-B-16-SigLIP2": _Pin("eee10eff6dd8cabae2d7f379d4e8cfcd352030aa"),
    "timm/ViT-B-16-SigLIP": _Pin("41f575766f40e752fdd1383e9565b7f02388c1c4"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": _Pin(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42", _WEIGHTS
    ),
    "Xenova/all-MiniLM-L6-v2": _Pin("751bff37182d3f1213fa05d7196b954e230abad9"),
    "openai/whisper-tiny": _Pin("169d4a4341b33bc18d8881c4b69c2e104e1cc0af", _WHISPER),
    "openai/whisper-base": _Pin("e37978b90ca9030d5170a5c07aadb050351a65bb", _WHISPER),
    "openai/whisper-small": _Pin("973afd24965f72e36ca33b3055d56a652f456b4d", _WHISPER),
    "HuggingFaceTB/SmolVLM-256M-Instruct": _Pin(
        "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
        f"{_MULTIMODAL} chat_template.json processor_config.json",
    ),
    "facebook/detr-resnet-50": _Pin(
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", f"{_WEIGHTS} preprocessor_config.json"
    ),
    "onnx-community/pyannote-segmentation-3.0": _Pin("733a93b6473d019a773298e08cefa686894b1854"),
    "dslim/bert-base-NER": _Pin(
        "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc", f"{_WEIGHTS} {_TOKENIZER} vocab.txt"
    ),
}


def hub_file(repository: str, name: str) -> Path:
    """One file of a repository, at its pinned revision if it has one."""
    from huggingface_hub import hf_hub_download

    revision = _PINS[repository].revision if repository in _PINS else None
    return Path(cached_first(hf_hub_download, repository, name, revision=revision))


def model_source(name: str) -> str:
    """What to give a library's loader: a pinned model's folder, or else the name as it is.

    Given a name, libraries ask the hub about it at every load.
    """
    if name not in _PINS or not _PINS[name].files:
        return name
    files = [hub_file(name, file) for file in _PINS[name].files.split()]
    return str(files[-1].parent)


def cached_first(load: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a loader that takes `local_files_only`, and let it reach the hub only if it must."""
    try:
        return load(*arguments, **options, local_files_only=True)
    except (OSError, RuntimeError):  # CTranslate2 reports a missing file as the second.
        return load(*arguments, **options)
