"""The models. Each loads on first use, once for the process, and may be shared by threads."""

from lance_mmkg.models.chat import ChatModel, Message
from lance_mmkg.models.picture import DEFAULT_PICTURE_MODEL, PictureModel, picture_model
from lance_mmkg.models.providers import chat_model
from lance_mmkg.models.sentence import SentenceModel
from lance_mmkg.models.whisper import DEFAULT_SOUND_MODEL, DEFAULT_SPEECH_MODEL

__all__ = [
    "DEFAULT_PICTURE_MODEL",
    "DEFAULT_SOUND_MODEL",
    "DEFAULT_SPEECH_MODEL",
    "ChatModel",
    "Message",
    "PictureModel",
    "SentenceModel",
    "chat_model",
    "picture_model",
]
