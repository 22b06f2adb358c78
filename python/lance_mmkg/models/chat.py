"""The chat and vision model that captions and the agent share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.errors import ModelError

TOKENS_PER_IMAGE = 768
_TOKENS_PER_MESSAGE = 8
# English runs at about four bytes a token; erring low keeps a prompt inside the context.
BYTES_PER_TOKEN = 3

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


class ToolsRefusedError(ReplyError):
    """The server did not take a request that offers tools. It may take one without."""


def without_thinking(reply: str) -> str:
    """A reply without the reasoning that some models write ahead of it."""
    return _THINKING.sub("", reply).strip()


ToolDefinition = Mapping[str, Any]
"""A tool's `name`, its `description`, and its `parameters` as a JSON schema."""


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is what it wrote, which should be JSON."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `images` are the bytes of picture files."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: Sequence[bytes] = ()
    calls: Sequence[ToolCall] = ()
    """The calls that an assistant makes, or the one that a tool answers."""
    echo: Mapping[str, Any] = field(default_factory=dict)
    """Fields that the server wants back with this turn, such as its signed reasoning."""


class ChatModel(ABC):
    """A model that answers a conversation. Get the configured one from `chat_model`."""

    name: str = "custom"
    context_tokens: int = 4096
    most_pictures: int = 48
    """In one request, however long the context: servers limit their number and their bytes."""
    calls_tools: bool = False
    """Whether `reply_or_call` is worth trying."""

    def fits(
        self,
        messages: Sequence[Message],
        max_tokens: int = 256,
        tools: Sequence[ToolDefinition] = (),
    ) -> bool:
        """Whether the messages and a reply of `max_tokens` fit in the model's context."""
        return estimate_tokens(messages, tools) + max_tokens <= self.context_tokens

    def reply(self, messages: Sequence[Message], *, max_tokens: int = 256) -> str:
        """The model's most likely reply, without its thinking. An unfinished one is `CutOffError`.

        A prompt that does not fit is refused, since Ollama would silently drop its start.
        """
        self._check(messages, max_tokens)
        return without_thinking(self._generate(messages, max_tokens))

    def reply_or_call(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], *, max_tokens: int = 256
    ) -> Message:
        """As `reply`, for a turn that may call tools. Raises `ToolsRefusedError` if none can."""
        self._check(messages, max_tokens, tools)
        return self._generate_turn(messages, max_tokens, tools)

    def _check(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[ToolDefinition] = ()
    ) -> None:
        if not self.fits(messages, max_tokens, tools):
            raise ModelError(
                f"the prompt and reply need about {estimate_tokens(messages, tools) + max_tokens} "
                f"tokens and {self.name} has a context of {self.context_tokens}; if it is run with "
                "a longer one, set LLM_CONTEXT_TOKENS"
            )
        check_cancelled()

    @abstractmethod
    def _generate(self, messages: Sequence[Message], max_tokens: int) -> str: ...

    def _generate_turn(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[ToolDefinition]
    ) -> Message:
        raise ToolsRefusedError(f"{self.name} cannot call tools")


def tokens_in(text: str) -> int:
    """At least as many tokens as most models make of a text."""
    return len(text.encode()) // BYTES_PER_TOKEN


def estimate_tokens(messages: Sequence[Message], tools: Sequence[ToolDefinition] = ()) -> int:
    """The share of a context that a prompt takes."""
    return sum(tokens_in(json.dumps(tool, separators=(",", ":"))) for tool in tools) + sum(
        _TOKENS_PER_MESSAGE
        + tokens_in(message.text)
        + sum(tokens_in(call.arguments) for call in message.calls if message.role == "assistant")
        + len(message.images) * TOKENS_PER_IMAGE
        for message in messages
    )
