"""The chat and vision model that captions and the agent share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.errors import ModelError

_TOKENS_PER_IMAGE = 768
_TOKENS_PER_MESSAGE = 8
# English runs at about four bytes a token; erring low keeps a prompt inside the context.
_BYTES_PER_TOKEN = 3

_TAG = "(?:think|thinking|thought|reasoning)"
_OPEN = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|?>(?:analysis|thought)"
_CLOSE = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>"
# The opening tag may be in the prompt, and a reply may stop before the closing one.
_THINKING = re.compile(rf"(?:{_OPEN}).*?(?:{_CLOSE}|\Z)|\A(?:(?!{_OPEN}).)*?(?:{_CLOSE})", re.S)


class ReplyError(ModelError):
    """The model gave no usable reply to this prompt. It may well answer another."""


class CutOffError(ReplyError):
    """The reply stopped before its end. `text` is the part that came."""

    def __init__(self, model: str, text: str) -> None:
        super().__init__(f"the reply of {model} was cut off")
        self.text = without_thinking(text)


def without_thinking(reply: str) -> str:
    """A reply without the reasoning that some models write ahead of it."""
    return _THINKING.sub("", reply).strip()


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `images` are the bytes of picture files."""

    role: Literal["system", "user", "assistant"]
    text: str
    images: Sequence[bytes] = ()


class ChatModel(ABC):
    """A model that answers a conversation. Get the configured one from `chat_model`."""

    name: str = "custom"
    context_tokens: int = 4096

    def fits(self, messages: Sequence[Message], max_tokens: int = 256) -> bool:
        """Whether the messages and a reply of `max_tokens` fit in the model's context."""
        return _estimate_tokens(messages) + max_tokens <= self.context_tokens

    def reply(self, messages: Sequence[Message], *, max_tokens: int = 256) -> str:
        """The model's most likely reply, without its thinking. An unfinished one is `CutOffError`.

        A prompt that does not fit is refused, since Ollama would silently drop its start.
        """
        if not self.fits(messages, max_tokens):
            raise ModelError(
                f"the prompt and reply need about {_estimate_tokens(messages) + max_tokens} tokens "
                f"and {self.name} has a context of {self.context_tokens}; if it is run with a "
                "longer one, set LLM_CONTEXT_TOKENS"
            )
        check_cancelled()
        return without_thinking(self._generate(messages, max_tokens))

    @abstractmethod
    def _generate(self, messages: Sequence[Message], max_tokens: int) -> str: ...


def _estimate_tokens(messages: Sequence[Message]) -> int:
    return sum(
        _TOKENS_PER_MESSAGE
        + len(message.text.encode()) // _BYTES_PER_TOKEN
        + len(message.images) * _TOKENS_PER_IMAGE
        for message in messages
    )
