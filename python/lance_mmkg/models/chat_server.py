"""A client for servers that speak OpenAI's chat completions, such as Ollama and OpenRouter."""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from lance_mmkg.errors import ModelError
from lance_mmkg.models.chat import ChatModel, Message
from lance_mmkg.models.picture import as_picture

_RETRIED_STATUSES = (408, 429, 502, 503)
_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_CONNECT_SECONDS = 10
# Models that tile pictures charge by area; this keeps one near the estimate that `fits` uses.
_LONGEST_SIDE = 768


class ServerChat(ChatModel):
    """A model behind `base_url`. Nothing is sent anywhere else: redirects are not followed."""

    def __init__(
        self,
        provider: str,
        model: str,
        base_url: str,
        api_key: str,
        context_tokens: int,
        timeout: float,
    ) -> None:
        self.name, self.context_tokens = f"{provider}:{model}", context_tokens
        self._provider, self._model = provider, model
        self._api_key, self._timeout = api_key, timeout
        try:
            url = httpx2.URL(base_url)
        except httpx2.InvalidURL as error:
            raise ModelError(f"the chat model's base URL is not valid: {error}") from error
        if url.scheme not in ("http", "https") or not url.host:
            raise ModelError("the chat model's base URL must start with http:// or https://")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ModelError("the chat model's API key holds a character that is not plain ASCII")
        self._url = url.copy_with(path=url.path.rstrip("/") + "/chat/completions")
        self._address = str(url.copy_with(userinfo=b"", query=None))

    def _generate(self, messages: Sequence[Message], max_tokens: int) -> str:
        request = {
            "model": self._model,
            "messages": [_turn(message) for message in messages],
            "max_tokens": max_tokens,
            "temperature": 0,
            "stream": False,
        }
        attempt = 0
        while True:
            response = self._post(request)
            try:
                return _reply(response)
            except _Refusal as refusal:
                attempt += 1
                wait = _retry_after(response, _FIRST_WAIT_SECONDS * 2 ** (attempt - 1))
                if refusal.status not in _RETRIED_STATUSES or attempt == _ATTEMPTS:
                    raise ModelError(self._explain(refusal)) from None
                if wait > _LONGEST_WAIT_SECONDS:
                    advice = f"; it asks for a wait of {wait:.0f} s"
                    raise ModelError(self._explain(refusal) + advice) from None
            time.sleep(wait)

    def _post(self, request: dict[str, Any]) -> httpx2.Response:
        try:
            return httpx2.post(
                self._url,
                json=request,
                headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else {},
                timeout=httpx2.Timeout(self._timeout, connect=_CONNECT_SECONDS),
                # A proxy would see plain HTTP, which is how a server on this machine is reached.
                trust_env=self._url.scheme == "https",
            )
        except httpx2.ReadTimeout as error:
            raise ModelError(
                f"{self._address} gave no reply in {self._timeout:g} s; LLM_TIMEOUT sets the limit"
            ) from error
        except httpx2.RequestError as error:
            start = (
                f"start one with `ollama serve` and `ollama pull {self._model}`"
                if self._provider == "ollama"
                else "start the server or correct its address"
            )
            raise ModelError(
                f"cannot reach a chat model at {self._address} ({error}); {start}, "
                "or set LLM_PROVIDER=local to run a small model in this process"
            ) from error

    def _explain(self, refusal: "_Refusal") -> str:
        detail = refusal.detail.replace(self._api_key, "***") if self._api_key else refusal.detail
        message = f"{self._address} answered {refusal.status}: {' '.join(detail.split())[:300]}"
        if self._provider == "ollama" and refusal.status == 404:
            return f"{message}; run `ollama pull {self._model}`"
        return message


@dataclass
class _Refusal(Exception):
    status: int
    detail: str


def _reply(response: httpx2.Response) -> str:
    """The reply's text. OpenRouter can put an error inside a 200, at the top or in the choice."""
    try:
        body = response.json()
    except ValueError:
        body = None
    match body:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            raise _refusal(response, error)
        case {"choices": [{"message": {"content": str() | None as text}}, *_]}:
            return text or ""
    problem = "not a chat completion: " if response.is_success else ""
    raise _Refusal(response.status_code, problem + (response.text or response.reason_phrase))


def _refusal(response: httpx2.Response, error: object) -> _Refusal:
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    status = code if response.is_success and isinstance(code, int) else response.status_code
    return _Refusal(status, str(fields.get("message", error)))


def _retry_after(response: httpx2.Response, default: float) -> float:
    """The seconds that the Retry-After header asks for, as a number or as a date."""
    value = response.headers.get("Retry-After", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        moment = parsedate_to_datetime(value).replace(tzinfo=UTC)
    except ValueError:
        return default
    return max(0.0, (moment - datetime.now(UTC)).total_seconds())


def _turn(message: Message) -> dict[str, Any]:
    if not message.images:
        return {"role": message.role, "content": message.text}
    images = [{"type": "image_url", "image_url": {"url": _data_url(i)}} for i in message.images]
    return {"role": message.role, "content": [*images, {"type": "text", "text": message.text}]}


def _data_url(image: bytes) -> str:
    """Ollama takes pictures only as base64. Encoding afresh also leaves location tags behind."""
    picture = as_picture(image)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))

    from lance_mmkg.media.pictures import encode_jpeg

    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(picture)).decode()}"
