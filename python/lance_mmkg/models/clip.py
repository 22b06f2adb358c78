"""Any open_clip model, run by PyTorch. Importing this takes seconds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from PIL.Image import Image

from lance_mmkg.errors import ModelError
from lance_mmkg.models.loading import hub_file, torch_device

_SELF_DESCRIBING = ("hf-hub:", "local-dir:")


def _split(name: str) -> tuple[str, str | None]:
    """The architecture and weights that open_clip takes for one of our names."""
    if name.startswith(_SELF_DESCRIBING):
        return name, None
    architecture, _, weights = name.partition("/")
    return architecture, weights or None


def full_name(name: str) -> str:
    """The name with its weights spelled out, so that it means the same model everywhere."""
    if name.startswith("local-dir:"):
        return f"local-dir:{Path(name.removeprefix('local-dir:')).expanduser().resolve()}"
    if name.startswith("hf-hub:"):
        return name
    architecture, weights = _split(name)
    known = open_clip.list_pretrained_tags_by_model(architecture)
    if not known:
        raise ModelError(
            f"open_clip has no pretrained model {architecture!r}; name one of "
            "open_clip.list_pretrained() as ARCHITECTURE/WEIGHTS, or use hf-hub:REPOSITORY or "
            "local-dir:FOLDER"
        )
    if weights and weights not in known:
        raise ModelError(f"{architecture} has no weights {weights!r}; it has {', '.join(known)}")
    return f"{architecture}/{weights or known[0]}"


def dimension(name: str) -> int:
    """The length of a model's vectors, without fetching its weights."""
    return int(open_clip.get_model_config(_split(name)[0])["embed_dim"])


def _tokenizer(architecture: str) -> Callable[[list[str]], Any]:
    source = open_clip.get_model_config(architecture).get("text_cfg", {}).get("hf_tokenizer_name")
    if architecture.startswith("local-dir:") or not (source or "").startswith("timm/"):
        return open_clip.get_tokenizer(architecture)
    # Given one of these repositories by name, transformers asks for a config.json that they lack,
    # which is an error behind a mirror. Given a folder, it does not.
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        hub_file(source, name)
    text = open_clip.get_model_config(architecture)["text_cfg"]
    return open_clip.tokenizer.HFTokenizer(
        str(hub_file(source, "tokenizer.json").parent),
        context_length=text["context_length"],
        **text.get("tokenizer_kwargs", {}),
    )


class Clip:
    """Both towers of an open_clip model in float32."""

    def __init__(self, name: str, device: str | None = None) -> None:
        architecture, weights = _split(name)
        trained_with = open_clip.get_pretrained_cfg(architecture, weights) if weights else {}
        self.device = device or torch_device()
        self.model, self.preprocess = open_clip.create_model_from_pretrained(
            architecture,
            weights,
            device=self.device,
            # open_clip only warns when weights were trained with another activation.
            force_quick_gelu=trained_with.get("quick_gelu", False),
        )
        self.model.eval()
        self.tokenize = _tokenizer(architecture)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        with torch.inference_mode():
            return self.model.encode_text(self.tokenize(list(texts)).to(self.device)).cpu().numpy()

    def encode_pictures(self, pictures: Sequence[Image]) -> np.ndarray:
        pixels = torch.stack([self.preprocess(picture) for picture in pictures])
        with torch.inference_mode():
            return self.model.encode_image(pixels.to(self.device)).cpu().numpy()
