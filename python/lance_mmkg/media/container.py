"""Open a file or a payload with FFmpeg, in such a way that it can reach nothing else."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from lance_mmkg.errors import MediaError

Payload = bytes | memoryview

# Containers that hold their own media. FFmpeg also reads playlists, concat lists and stream
# descriptions, which would let a file name other files and addresses to open.
_SELF_CONTAINED = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,dv,rm,nut,ivf,obu,h264,hevc,m4v,"
    "yuv4mpegpipe,gif,apng,wtv,dhav,wav,w64,aiff,au,caf,flac,mp3,aac,loas,ac3,eac3,dts,truehd,"
    "amr,ape,wv,tta,mpc,mpc8,dsf,voc,nistsphere"
)


def open_bytes(data: Path | Payload) -> BinaryIO:
    """A readable file over a path or a payload."""
    return data.open("rb") if isinstance(data, Path) else io.BytesIO(data)


@contextmanager
def open_container(data: Path | Payload) -> Iterator[InputContainer]:
    """Open video or sound for reading, or raise `MediaError` with the cause."""
    with open_bytes(data) as file:
        try:
            container = av.open(
                file,
                "r",
                container_options={
                    "format_whitelist": _SELF_CONTAINED,
                    "protocol_whitelist": "none",
                },
                metadata_errors="replace",
            )
        except (av.FFmpegError, OSError) as error:
            raise MediaError(_why_unopened(file)) from error
        with container:
            yield container


def read_packets(container: InputContainer, streams: Sequence[int]) -> Iterator[av.Packet]:
    """The packets of these streams, in the file's order."""
    # After the last one, PyAV may trip over a stream that began midway, as damage can make one.
    with suppress(IndexError):
        yield from container.demux(streams=list(streams))


def _why_unopened(file: BinaryIO) -> str:
    """FFmpeg says only "invalid data", so the two common causes are told apart here."""
    file.seek(0)
    head = file.read(8)
    if not head:
        return "it is empty"
    if head.endswith(b"ftyp"):
        return "its MP4 index is missing or damaged, as when a recording or a copy is cut off"
    return "it is not video, sound or a picture in a supported format"
