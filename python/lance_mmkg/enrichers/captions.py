"""Describing a scene by its keyframe."""

import re
from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.models import ChatModel, Message, chat_model
from lance_mmkg.models.chat import CutOffError, ReplyError

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset, Node
    from lance_mmkg.enrichers.writer import AssetWriter

_PROMPT = "Describe this picture in one sentence."
_MAX_TOKENS = 60
_LONG_CAPTION_CHARS = 300
_FAILURES_IN_A_ROW = 3
# Words that every caption shares would make all of them alike to a search.
_PREAMBLE = re.compile(
    r"^(?:in )?th(?:is|e) (?:image|picture),? (?:(?:we|i) can see|shows|depicts|features) (\w)",
    re.I,
)
_SENTENCE_END = re.compile(r"""[.!?]["'\u201d]?(?= |$)|[\u3002\uff01\uff1f]""")


class Captions(Enricher):
    """The `text` of each scene's middle frame."""

    name = "captions"
    help = "Describe each scene, with LLM_PROVIDER's model."
    reads = "frames"

    @property
    def model(self) -> str:
        return chat_model().name

    def is_needed(self, asset: "Asset") -> bool:
        return bool(_uncaptioned(asset))

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        captioner = Captioner()
        for frame in _uncaptioned(asset):
            if text := captioner.caption(asset.payload(frame)):
                rows.set_text(frame, text)
        for loss in captioner.losses():
            rows.warn(loss)


def caption(jpeg: bytes, chat: ChatModel) -> str:
    """A sentence or a few on what a picture shows. Raises `ReplyError` if the model gives none."""
    try:
        text = _tidy(chat.reply([Message("user", _PROMPT, [jpeg])], max_tokens=_MAX_TOKENS))
    except CutOffError as cut:
        if sentences := _first_sentences(_tidy(cut.text)):
            return sentences
        raise
    if not text:
        raise ReplyError(f"{chat.name} gave an empty caption; LLM_MODEL must name a vision model")
    return _first_sentences(text) or text


class Captioner:
    """Captions the scenes of one file. A scene that the model fails on does not cost the rest."""

    def __init__(self) -> None:
        self._missing = self._failures_in_a_row = 0
        self._cause = ""

    def caption(self, jpeg: bytes) -> str | None:
        """The picture's caption, or None. A model that keeps failing is no longer asked."""
        if self._failures_in_a_row < _FAILURES_IN_A_ROW:
            try:
                text = caption(jpeg, chat_model())
                self._failures_in_a_row = 0
                return text
            except ReplyError as error:
                self._failures_in_a_row += 1
                self._cause = str(error)
        self._missing += 1
        return None

    def losses(self) -> list[str]:
        """What to tell the user about the scenes that have no caption."""
        remedy = "`mmkg enrich --captions` tries them again"
        message = f"{self._missing} scene(s) have no caption ({self._cause}); {remedy}"
        return [message] if self._missing else []


def _uncaptioned(asset: "Asset") -> list["Node"]:
    return [scene[len(scene) // 2] for scene in asset.scenes if not any(f.text for f in scene)]


def _tidy(reply: str) -> str:
    return _PREAMBLE.sub(lambda preamble: preamble[1].upper(), " ".join(reply.split()))


def _first_sentences(text: str) -> str:
    """The first whole sentence, and those after it that keep the caption short."""
    ends = [end.end() for end in _SENTENCE_END.finditer(text)] or [0]
    return text[: max((end for end in ends if end <= _LONG_CAPTION_CHARS), default=ends[0])]
