"""How chat servers differ in what they take. Model names say little, so their answers teach it."""

import base64
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from lance_mmkg.models.chat import Message, ToolDefinition
from lance_mmkg.models.picture import as_picture

if TYPE_CHECKING:
    from PIL.Image import Image

THINKING_TOKENS = 4096

# Models that tile pictures charge by area; this keeps one near the estimate that `fits` uses.
_LONGEST_SIDE = 768
_SHEET_NOTE = "The pictures are the numbered tiles of one sheet.\n\n"

# Ollama's, OpenRouter's, vLLM's, llama.cpp's and OpenAI's words for it, among others.
_TOOLS = r"\b(?:tools?|tool_choice|function.?call\w*)\b"
_NO_TOOLS = re.compile(
    rf"(?:support|unrecogni[sz]ed|unknown).*{_TOOLS}|{_TOOLS}.*(?:requires|not (?:\w+ed)\b)"
)

_NO_THINKING: dict[str, dict[str, Any]] = {
    "ollama": {"reasoning_effort": "none"},
    "openrouter": {"reasoning": {"effort": "none"}},
    # The first is OpenAI's; vLLM and llama.cpp read the second.
    "openai": {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}},
}


@dataclass(frozen=True)
class Dialect:
    """The form of request that one model on one server takes."""

    provider: str
    model: str
    limit_field: str | None = "max_tokens"
    refused_fields: frozenset[str] = frozenset()
    needs_room: bool = False
    """A reply has run out of tokens, as a rule because the model thinks first."""
    one_picture: bool = False

    def request(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[ToolDefinition] = ()
    ) -> dict[str, Any]:
        """The body of a chat completion request."""
        body = {
            "model": self.model,
            "messages": [self._turn(message) for message in messages],
            "stream": False,
            **self._optional_fields(),
        }
        if tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if self.limit_field:
            body[self.limit_field] = max_tokens + self.needs_room * THINKING_TOKENS
        if self.provider == "openrouter":
            body["provider"] = {"data_collection": "deny"}
        return body

    def with_room(self) -> Self:
        """The dialect to try after a reply was cut off."""
        return replace(self, needs_room=True)

    def lacks_tools(self, complaint: str) -> bool:
        """Whether a refusal says that the model, or the way it is served, takes no tools."""
        complaint = complaint.lower()
        # OpenAI refuses tools together with some of the other fields.
        blames_others = any(field in complaint for field in self._optional_fields())
        return not blames_others and bool(_NO_TOOLS.search(complaint))

    def after_refusal(self, status: int, complaint: str, messages: Sequence[Message]) -> Self:
        """The dialect to try next: this one, if the form of the request is not to blame."""
        # Ollama and llama.cpp answer some bad requests with 500.
        if status not in (400, 413, 422, 500):
            return self
        complaint = complaint.lower()
        optional = self._optional_fields().keys()
        if "limit was reached" in complaint:  # OpenAI, when thinking has used every token.
            return self.with_room()
        if named := {field for field in optional if field in complaint}:
            return replace(self, refused_fields=self.refused_fields | named)
        if self.limit_field == "max_tokens" and "max_completion_tokens" in complaint:
            return replace(self, limit_field="max_completion_tokens")
        if self.limit_field and re.search(f"{self.limit_field}|context length", complaint):
            return replace(self, limit_field=None)
        several = not self.one_picture and any(len(message.images) > 1 for message in messages)
        if several and (status == 413 or re.search("image|picture|photo", complaint)):
            return replace(self, one_picture=True)
        if status != 500 or re.search("think|reasoning", complaint):
            return replace(self, refused_fields=self.refused_fields | optional - {"temperature"})
        return self

    def _optional_fields(self) -> dict[str, Any]:
        # An unknown server is sent nothing unusual until it shows the need.
        known = self.provider != "openai" or self.needs_room
        fields = {"temperature": 0, **(_NO_THINKING[self.provider] if known else {})}
        return {name: value for name, value in fields.items() if name not in self.refused_fields}

    def _turn(self, message: Message) -> dict[str, Any]:
        if message.role == "tool":
            return {"role": "tool", "content": message.text, "tool_call_id": message.calls[0].id}
        if not message.images:
            return {"role": message.role, "content": message.text, **message.echo}
        text, pictures = message.text, [as_picture(image) for image in message.images]
        if self.one_picture and len(pictures) > 1:
            text, pictures = _SHEET_NOTE + text, [_contact_sheet(pictures)]
        images = [{"type": "image_url", "image_url": {"url": _data_url(p)}} for p in pictures]
        return {"role": message.role, "content": [*images, {"type": "text", "text": text}]}


def _contact_sheet(pictures: Sequence["Image"]) -> "Image":
    from PIL import Image, ImageDraw, ImageOps

    columns = math.ceil(math.sqrt(len(pictures)))
    side = _LONGEST_SIDE // columns
    tiles = [ImageOps.contain(picture, (side, side)) for picture in pictures]
    width, height = max(tile.width for tile in tiles), max(tile.height for tile in tiles)
    sheet = Image.new("RGB", (width * columns, height * math.ceil(len(tiles) / columns)))
    for index, tile in enumerate(tiles):
        ImageDraw.Draw(tile).text(
            (4, 0), str(index + 1), "white", font_size=24, stroke_width=2, stroke_fill="black"
        )
        sheet.paste(tile, (index % columns * width, index // columns * height))
    return sheet


def _data_url(picture: "Image") -> str:
    """Ollama takes pictures only as base64. Encoding afresh also leaves location tags behind."""
    from lance_mmkg.media.pictures import encode_jpeg

    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(picture)).decode()}"
