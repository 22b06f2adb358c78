"""Describing a scene by its keyframe."""

import re
from collections.abc import Sequence
from typing import TypeVar

from lance_mmkg.errors import ModelError
from lance_mmkg.models import ChatModel, Message

T = TypeVar("T")

_PROMPT = "Describe this picture in one sentence."
_MAX_TOKENS = 60
# Words that every caption shares would make all of them alike to a search.
_PREAMBLE = re.compile(
    r"^(?:in )?th(?:is|e) (?:image|picture),? (?:(?:we|i) can see|shows|depicts|features) (\w)",
    re.I,
)


def keyframe(frames: Sequence[T]) -> T:
    """The one of a clip's frames, given in time order, that carries its caption."""
    return frames[len(frames) // 2]


def caption(jpeg: bytes, chat: ChatModel) -> str:
    """A sentence on what a picture shows."""
    text = " ".join(chat.reply([Message("user", _PROMPT, [jpeg])], max_tokens=_MAX_TOKENS).split())
    if not text:
        raise ModelError(f"{chat.name} gave an empty caption; LLM_MODEL must name a vision model")
    text = _PREAMBLE.sub(lambda preamble: preamble[1].upper(), text)
    # A wordy model is stopped in mid-sentence.
    whole_sentences, stop, _ = f"{text} ".rpartition(". ")
    return f"{whole_sentences}." if stop else text
