"""What each of a file's sound tracks is for."""

from typing import Any, NamedTuple

from av.stream import Disposition

UNMIXED = {"handler_name": "Unmixed channel"}
"""The tags of a clip's track that holds one of the source's channels, to transcribe later."""

_BROADCAST_CODECS = ("ac3", "eac3", "aac_latm")
_APPLE = {"handler_name": "Core Media Audio"}
_ALTERNATIVE = Disposition.dub | Disposition.comment | Disposition.visual_impaired


class Track(NamedTuple):
    """A stream of sound."""

    stream_index: int
    channels: int
    """By its header."""
    is_broadcast: bool
    """Its channels may then change with the programme."""
    is_alternative: bool
    """A dub or a commentary is played instead of the main track, and a microphone along with it."""
    is_unmixed: bool

    @classmethod
    def of(cls, stream: Any, main: Any) -> "Track":
        """Describe a stream, given the file's main one."""
        languages = {stream.language, main.language} - {None, "und"}
        is_alternative = len(languages) > 1 or bool(stream.disposition & _ALTERNATIVE)
        is_unmixed = UNMIXED.items() <= stream.metadata.items()
        channels = stream.codec_context.channels if stream.codec_context else 0
        is_broadcast = bool(channels) and (
            stream.codec_context.name in _BROADCAST_CODECS
            or stream.container.format.name == "mpegts"
        )
        is_alternative &= stream is not main
        return cls(stream.index, channels, is_broadcast, is_alternative, is_unmixed)


def is_spatial_copy(stream: Any, main: Any) -> bool:
    """Whether this is an iPhone's spatial sound. It has no decoder, and repeats the main track."""
    return (
        not stream.codec_context
        and bool(main.codec_context)
        and _APPLE.items() <= stream.metadata.items()
    )
