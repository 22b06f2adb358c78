"""Any open_clip model, run by PyTorch. Importing this takes seconds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from PIL.Image import Image

from lance_mmkg.errors import ModelError
from lance_mmkg.models.english import require_readable
from lance_mmkg.models.hub import cached_first, hub_file
from lance_mmkg.models.loading import torch_device

_CONFIG = "open_clip_config.json"
_WEIGHTS = "open_clip_model.safetensors"
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")
# None is CLIP's own.
_ENGLISH_TOKENIZERS = (None, "bert-base-uncased", "roberta-base", "timm/ViT-B-16-SigLIP")


def _split(name: str) -> tuple[str, str | None]:
    """The architecture and weights that open_clip takes for one of our names."""
    if name.startswith("hf-hub:"):
        # By this name, open_clip would ask the hub about files that it has already fetched.
        repository = name.removeprefix("hf-hub:")
        files = [try_to_load_from_cache(repository, file) for file in (_CONFIG, _WEIGHTS)]
        cached = all(isinstance(file, str) for file in files)
        return (f"local-dir:{Path(str(files[0])).parent}" if cached else name), None
    if name.startswith("local-dir:"):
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


def _tokenizer(name: str, text: dict[str, Any]) -> Callable[[list[str]], Any]:
    source = text.get("hf_tokenizer_name")
    if source is None or name.startswith("local-dir:"):
        return open_clip.get_tokenizer(_split(name)[0])
    if source.startswith("timm/"):
        # Given one of these repositories by name, transformers asks for a config.json that they
        # lack, which is an error behind a mirror. Given a folder, it does not.
        files = [hub_file(source, file) for file in _TOKENIZER]
        source = str(files[0].parent)
    return cached_first(
        open_clip.tokenizer.HFTokenizer,
        source,
        context_length=text.get("context_length", open_clip.tokenizer.DEFAULT_CONTEXT_LENGTH),
        tokenizer_mode=text.get("tokenizer_mode"),
        **text.get("tokenizer_kwargs", {}),
    )


def _weights_file(trained_with: dict[str, Any]) -> str | None:
    """The file behind the name of some weights, if the hub has it in the usual form."""
    repository, _, file = trained_with.get("hf_hub", "").rpartition("/")
    if repository and not file:
        with suppress(EntryNotFoundError):
            return str(hub_file(repository, _WEIGHTS))
    return None


class Clip:
    """Both towers of an open_clip model in float32."""

    def __init__(self, name: str, device: str | None = None) -> None:
        architecture, weights = _split(name)
        trained_with = open_clip.get_pretrained_cfg(architecture, weights) if weights else {}
        text = open_clip.get_model_config(architecture).get("text_cfg", {})
        # Refusals reach a server's clients, who must learn no local path.
        self._name = Path(name).name if name.startswith("local-dir:") else name
        tokenizer = text.get("tokenizer_type") or text.get("hf_tokenizer_name")
        self._knows_only_english = tokenizer in _ENGLISH_TOKENIZERS
        self.tokenize = _tokenizer(name, text)
        self.device = device or torch_device()
        self.model, self.preprocess = open_clip.create_model_from_pretrained(
            architecture,
            _weights_file(trained_with) or weights,
            device=self.device,
            # open_clip only warns when weights were trained with another activation.
            force_quick_gelu=trained_with.get("quick_gelu", False),
            **{f"image_{key}": trained_with.get(key) for key in _PREPROCESSING},
        )
        self.model.eval()

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        for text in texts if self._knows_only_english else ():
            require_readable(text, self._name, self._knows)
        with torch.inference_mode():
            return self.model.encode_text(self.tokenize(list(texts)).to(self.device)).cpu().numpy()

    def _knows(self, word: str) -> bool:
        """Whether the word is one token: it then displaces as much padding as "a" does."""
        empty, one, own = self.tokenize(["", "a", word])
        return bool((own != empty).sum() == (one != empty).sum())

    def encode_pictures(self, pictures: Sequence[Image]) -> np.ndarray:
        pixels = torch.stack([self.preprocess(picture) for picture in pictures])
        with torch.inference_mode():
            return self.model.encode_image(pixels.to(self.device)).cpu().numpy()
