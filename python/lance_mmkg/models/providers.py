"""Choosing the chat model from the environment."""

import os
import re
from functools import cache
from typing import Any, NamedTuple

from lance_mmkg.errors import ModelError, needs_extra
from lance_mmkg.models.chat import ChatModel
from lance_mmkg.models.chat_local import LocalChat


class _Defaults(NamedTuple):
    model: str = ""
    base_url: str = ""
    key_variable: str = "LLM_API_KEY"
    context_tokens: int = 4096


_PROVIDERS = {
    # Llama 3.2 Vision does not load on recent Ollama; llava does.
    "ollama": _Defaults("llava", "http://localhost:11434/v1"),
    "openrouter": _Defaults(
        "google/gemma-3-27b-it", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", 32768
    ),
    "openai": _Defaults(),
    "local": _Defaults("HuggingFaceTB/SmolVLM-256M-Instruct"),
}
_OPENROUTER = re.compile(r"https://(?:[a-z0-9-]+\.)*openrouter\.ai(?::443)?(?:/|$)", re.I)


def chat_model() -> ChatModel:
    """The model that LLM_PROVIDER and its fellow variables name. Connects to nothing yet."""
    provider, base_url = _setting("LLM_PROVIDER"), _setting("LLM_BASE_URL")
    if "://" in provider:
        provider, base_url = "openai", provider
    provider = provider.lower() or ("openai" if base_url else "ollama")
    if provider not in _PROVIDERS:
        raise ModelError(
            f"LLM_PROVIDER is {provider!r}; expected {', '.join(_PROVIDERS)} or a base URL"
        )
    defaults = _PROVIDERS[provider]
    model = _setting("LLM_MODEL") or defaults.model
    context_tokens = _count("LLM_CONTEXT_TOKENS", defaults.context_tokens)
    if provider == "local":
        return LocalChat(model, context_tokens)

    if provider == "openrouter" and not _OPENROUTER.match(base_url):
        # An address left over from another provider must not be given OpenRouter's key.
        base_url = ""
    base_url = base_url or defaults.base_url
    api_key = _setting(defaults.key_variable)
    if not base_url:
        raise ModelError("LLM_PROVIDER=openai needs the server's address in LLM_BASE_URL")
    if not model:
        raise ModelError("an OpenAI-compatible server needs the model's name in LLM_MODEL")
    if provider == "openrouter" and not api_key:
        raise ModelError("LLM_PROVIDER=openrouter needs OPENROUTER_API_KEY")
    if _OPENROUTER.match(base_url):
        provider = "openrouter"
    timeout = _count("LLM_TIMEOUT", 300)
    return _server_chat(provider, model, base_url, api_key, context_tokens, timeout)


@cache
def _server_chat(*settings: Any) -> ChatModel:
    """One for the process, so that what it learns of its server is learned once."""
    with needs_extra("ingest"):
        from lance_mmkg.models.chat_server import ServerChat
    return ServerChat(*settings)


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _count(variable: str, default: int) -> int:
    value = _setting(variable) or str(default)
    if not value.isdecimal() or int(value) == 0:
        raise ModelError(f"{variable} is {value!r}; expected a whole number above zero")
    return int(value)
