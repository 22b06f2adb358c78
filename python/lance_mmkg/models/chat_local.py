"""A vision language model run in this process, for when there is no server."""

import re
import threading
from collections.abc import Sequence
from typing import Any

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.models.chat import ChatModel, CutOffError, Message
from lance_mmkg.models.hub import cached_first, model_source
from lance_mmkg.models.loading import loading, once, quiet_transformers, torch_device
from lance_mmkg.models.picture import as_picture

# A model keeps state while it generates, and one reply already uses every core.
_GENERATING = threading.Lock()


class LocalChat(ChatModel):
    """Any image-text-to-text model that transformers loads."""

    def __init__(self, model: str, context_tokens: int) -> None:
        self.name, self.context_tokens, self._model = f"local:{model}", context_tokens, model

    def _generate(self, messages: Sequence[Message], max_tokens: int) -> str:
        processor, model, control_tokens = _load(self._model)
        with _GENERATING:
            inputs = processor.apply_chat_template(
                [_turn(message, control_tokens) for message in messages],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            ).to(model.device, dtype=model.dtype)
            tokens = model.generate(
                **inputs,
                max_new_tokens=max_tokens,
                do_sample=False,
                stopping_criteria=[_raise_if_cancelled],
            )[0, inputs["input_ids"].shape[1] :]
        text = processor.decode(tokens, skip_special_tokens=True)
        if len(tokens) == max_tokens and tokens[-1] not in processor.tokenizer.all_special_ids:
            raise CutOffError(self.name, text)
        return text


def _raise_if_cancelled(*_: Any, **__: Any) -> bool:
    check_cancelled()
    return False


def _turn(message: Message, control_tokens: re.Pattern[str]) -> dict[str, Any]:
    # A transcript or question that spells a token such as <image> must stay text.
    text = control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", message.text)
    images = [{"type": "image", "image": as_picture(image)} for image in message.images]
    return {"role": message.role, "content": [*images, {"type": "text", "text": text}]}


@once
def _load(name: str) -> tuple[Any, Any, re.Pattern[str]]:
    with loading(name), quiet_transformers():
        from transformers import AutoModelForImageTextToText, AutoProcessor

        source = model_source(name)
        # Splitting a picture into tiles makes a caption nine times slower.
        processor = cached_first(AutoProcessor.from_pretrained, source, do_image_splitting=False)
        device = torch_device()
        dtype = "float32" if device == "cpu" else "auto"
        model = cached_first(AutoModelForImageTextToText.from_pretrained, source, dtype=dtype)
        model = model.to(device)
        added = processor.tokenizer.added_tokens_decoder.values()
        control_tokens = "|".join(re.escape(token.content) for token in added if token.special)
        return processor, model, re.compile(control_tokens)
