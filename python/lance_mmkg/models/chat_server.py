"""A client for servers that speak OpenAI's chat completions, such as Ollama and OpenRouter."""

import json
import secrets
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from anyio import sleep
from anyio.from_thread import start_blocking_portal

from lance_mmkg.cancellation import check_cancelled
from lance_mmkg.errors import ModelError
from lance_mmkg.models.chat import (
    ChatModel,
    CutOffError,
    Message,
    ReplyError,
    ToolCall,
    ToolDefinition,
    ToolsRefusedError,
    without_thinking,
)
from lance_mmkg.models.chat_dialect import Dialect

_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.05
_TILES_ON_A_SHEET = 9
# Thinking models go on from their reasoning after a call, and some refuse a turn that lacks it.
_ECHOED = ("reasoning_details", "reasoning_content")


@dataclass
class _Refusal(Exception):
    status: int
    detail: str
    retry_after: str = ""

    @property
    def may_pass(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500

    @property
    def may_be_about_tools(self) -> bool:
        return self.status in (400, 404, 422, 500, 501)

    @property
    def is_about_the_prompt(self) -> bool:
        """False where every prompt would meet it: a bad key, model or address, or no credit."""
        return self.may_pass or self.status in (400, 413, 422) or "moderation" in self.detail


class ServerChat(ChatModel):
    """A model behind `base_url`. Nothing is sent anywhere else: redirects are not followed."""

    calls_tools = True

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
        self._dialect = Dialect(provider, model)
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
        return self._generate_turn(messages, max_tokens, ()).text

    def _generate_turn(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[ToolDefinition]
    ) -> Message:
        # A blocking request could not be abandoned, and the server would go on generating.
        with start_blocking_portal() as portal:
            reply = portal.start_task_soon(self._negotiate, messages, max_tokens, tools)
            while not wait([reply], _POLL_SECONDS).done:
                check_cancelled()
            return reply.result()

    async def _negotiate(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[ToolDefinition]
    ) -> Message:
        """Ask until there is a whole reply, mending the request or waiting where that may help."""
        dialect, failures = self._dialect, 0
        while True:
            try:
                turn, whole = _read(await self._post(dialect.request(messages, max_tokens, tools)))
            except _Refusal as refusal:
                blames_tools = bool(tools) and refusal.may_be_about_tools
                if blames_tools and dialect.lacks_tools(refusal.detail):
                    self.calls_tools = False
                    raise ToolsRefusedError(f"{self.name} cannot call tools") from None
                mended = dialect.after_refusal(refusal.status, refusal.detail, messages)
                if mended == dialect:
                    failures += 1
                    await sleep(self._wait_after(refusal, failures, blames_tools))
                dialect = mended
                continue
            self._dialect = dialect
            if dialect.one_picture:
                self.most_pictures = _TILES_ON_A_SHEET
            if whole:
                return turn
            if dialect.needs_room:
                raise CutOffError(self.name, turn.text)
            dialect = dialect.with_room()

    async def _post(self, request: dict[str, Any]) -> httpx2.Response:
        client = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            timeout=httpx2.Timeout(self._timeout, connect=_CONNECT_SECONDS),
            # A proxy would see plain HTTP, which is how a server on this machine is reached.
            trust_env=self._url.scheme == "https",
        )
        try:
            async with client:
                return await client.post(self._url, json=request)
        except httpx2.ReadTimeout as error:
            raise ReplyError(
                f"{self._address} gave no reply in {self._timeout:g} s; LLM_TIMEOUT sets the limit"
            ) from error
        except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError) as error:
            raise _Refusal(502, "the connection broke before the reply was whole") from error
        except httpx2.RequestError as error:
            start = (
                f"start one with `ollama serve` and `ollama pull {self._dialect.model}`"
                if self._dialect.provider == "ollama"
                else "start the server or correct its address"
            )
            raise ModelError(
                f"cannot reach a chat model at {self._address} ({error}); {start}, "
                "or set LLM_PROVIDER=local to run a small model in this process"
            ) from error

    def _wait_after(self, refusal: _Refusal, failures: int, blames_tools: bool) -> float:
        """The seconds until the next attempt. Raises if there should be none."""
        seconds = _retry_after(refusal.retry_after, _FIRST_WAIT_SECONDS * 2 ** (failures - 1))
        if refusal.may_pass and failures < _ATTEMPTS and seconds <= _LONGEST_WAIT_SECONDS:
            return seconds
        detail = refusal.detail.replace(self._api_key, "***") if self._api_key else refusal.detail
        message = f"{self._address} answered {refusal.status}: {' '.join(detail.split())[:300]}"
        if seconds > _LONGEST_WAIT_SECONDS:
            message += f"; it asks for a wait of {seconds:.0f} s"
        if self._dialect.provider == "ollama" and refusal.status == 404:
            message += f"; run `ollama pull {self._dialect.model}`"
        if blames_tools:
            raise ToolsRefusedError(message) from None
        raise (ReplyError if refusal.is_about_the_prompt else ModelError)(message) from None


def _read(response: httpx2.Response) -> tuple[Message, bool]:
    """The reply, and whether it is whole."""
    try:
        body = response.json()
    except ValueError:
        body = None
    status = response.status_code
    match body:
        # OpenRouter can put an error inside a 200, at the top or in the choice.
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            fields, detail = error if isinstance(error, dict) else {}, _complaint(error)
            if response.is_success and isinstance(fields.get("code"), int):
                status = fields["code"]
        case {"choices": [{"finish_reason": "error"}, *_]}:
            status, detail = 502, "the model failed in the middle of its reply"
        case {"choices": [{"message": dict() as message} as choice, *_]}:
            content = message.get("content")
            turn = _with_calls(Message("assistant", without_thinking(_text(content))), message)
            thought = content or message.get("reasoning") or message.get("reasoning_content")
            stopped = choice.get("finish_reason") in ("length", "content_filter")
            return turn, not stopped and bool(turn.text or turn.calls or not thought)
        case _:
            problem = "not a chat completion: " if response.is_success else ""
            detail = problem + (response.text or response.reason_phrase)
    raise _Refusal(status, detail, response.headers.get("Retry-After", ""))


def _with_calls(turn: Message, message: dict[str, Any]) -> Message:
    """The turn with its tool calls, and with the form of them that a server will take back."""
    calls, echoed = [], []
    for call in listed if isinstance(listed := message.get("tool_calls"), list) else ():
        if not (isinstance(call, dict) and isinstance(function := call.get("function"), dict)):
            continue
        arguments = function.get("arguments") or "{}"
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        # Mistral takes only ids of nine letters and digits.
        made = ToolCall(
            call.get("id") or secrets.token_hex(5)[1:], str(function.get("name")), arguments
        )
        calls.append(made)
        # Gemini's signature is in the call. Ollama and vLLM refuse arguments that do not parse.
        function = {"name": made.name, "arguments": arguments if _is_object(arguments) else "{}"}
        signature = {key: call[key] for key in call.keys() & {"extra_content"}}
        echoed.append({"id": made.id, "type": "function", "function": function, **signature})
    reasoning = {field: message[field] for field in _ECHOED if message.get(field)}
    return replace(turn, calls=calls, echo={"tool_calls": echoed, **reasoning}) if calls else turn


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _complaint(error: object) -> str:
    match error:
        case {"message": message, "metadata": {"raw": from_the_provider}}:  # OpenRouter.
            return f"{message}: {from_the_provider}"
        case {"message": message}:
            return str(message)
    return str(error)


def _text(content: object) -> str:
    """The text in a message's content, which may be a list of parts, thinking among them."""
    match content:
        case str():
            return content
        case list():
            return "".join(map(_text, content))
        case {"text": text, **rest} if rest.get("type", "text") in ("text", "output_text"):
            return _text(text)
    return ""


def _retry_after(value: str, default: float) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        moment = parsedate_to_datetime(value).replace(tzinfo=UTC)
    except ValueError:
        return default
    return max(0.0, (moment - datetime.now(UTC)).total_seconds())
