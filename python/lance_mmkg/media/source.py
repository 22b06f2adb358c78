"""A video or sound file: its best streams, their one timeline, and what was lost in decoding."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload, open_container
from lance_mmkg.media.timing import SLACK, Leaps, Splices, check_length, stamp_reader

Kind = Literal["video", "audio"]

_USUAL_RATE = Fraction(30)
_MAX_RATE = 240
_TIME_TAG = r"(\d+):(\d+):(\d+\.\d+)"


class Source:
    """What a file holds. Each `decode` reads it once more from the start, and never seeks.

    Times are seconds from the first picture, or from the first sound if that comes well before.
    """

    def __init__(self, data: Path | Payload) -> None:
        self._data = data
        self._origin = Fraction(0)
        self._damaged: set[tuple[Kind, int | None]] = set()
        self._ends_abruptly = False
        self._unreadable: list[Kind] = []
        self.sound_end = Fraction(0)
        """Where the sound ends, once the video has been decoded."""
        with open_container(data) as container:
            streams = _best_streams(container)
            self._indexes = {kind: stream.index for kind, stream in streams.items()}
            self.stated_duration = _stated_duration(container, streams)
            self._duration_is_promised = _promises_duration(container)
            headers = {k: (s.start_time or 0) * s.time_base for k, s in streams.items()}
            video = streams.get("video")
            video = video if video and video.codec_context else None
            rate = video and video.guessed_rate
            self.rate: Fraction = rate if rate and rate <= _MAX_RATE else _USUAL_RATE
            self.pixel_aspect: Fraction = (video and video.sample_aspect_ratio) or Fraction(1)
        check_length(self.stated_duration or 0)
        self._find_origin(headers)

    def has(self, kind: Kind) -> bool:
        """Whether there is a stream of this kind that decodes."""
        return kind in self._indexes

    def decode(self, kind: Kind) -> Generator[tuple[Fraction | None, Any], None, None]:
        """Every frame that decodes, with its time if it has one."""
        with open_container(self._data) as container:
            stream: Any = container.streams[self._indexes[kind]]
            if stream.codec_context is None:  # FFmpeg has no decoder for it.
                return
            stream.codec_context.thread_type = "AUTO"
            stamp_of = stamp_reader(container.format.name, stream)
            failed = False
            for number, packet in enumerate(self._packets(container, kind)):
                # Sound often ends in a tag that passes for a packet, so its last does not count.
                if failed and (packet is not None or kind == "video"):
                    self._damaged.add((kind, number))
                try:
                    frames, failed = stream.codec_context.decode(packet), False
                except av.FFmpegError:
                    frames, failed = [], True
                for frame in frames:
                    stamp, frame.time_base = stamp_of(frame), stream.time_base
                    yield (None if stamp is None else stamp * frame.time_base - self._origin), frame

    def losses(self, duration: float) -> list[str]:
        """What is missing, once the file has been read and found to last `duration` seconds."""
        losses = [f"its {kind} cannot be decoded and was left out" for kind in self._unreadable]
        stated = self.stated_duration or 0
        # Some headers give the time of the end, others the length.
        end = duration + max(float(self._origin), 0.0)
        if self._duration_is_promised and end + SLACK < stated:
            losses.append(
                f"it is truncated: {duration:.1f} s of {stated:.1f} s decoded, "
                "and the rest is missing"
            )
        elif self._ends_abruptly:
            losses.append(f"it stops abruptly at {duration:.1f} s, and may be truncated")
        elif damaged := len(self._damaged):
            losses.append(f"it is damaged: {damaged} of its packets did not decode")
        return losses

    def _find_origin(self, headers: dict[Kind, Fraction]) -> None:
        starts: dict[Kind, Fraction] = {}
        for kind in list(self._indexes):
            with closing(self.decode(kind)) as frames:
                first = next(frames, None)
            if first:
                starts[kind] = first[0] or Fraction(0)
            else:
                self._unreadable.append(kind)
                del self._indexes[kind]
        if not starts:
            raise MediaError("none of its video or sound can be decoded")
        sound_leads = len(starts) == 2 and headers["audio"] + SLACK < headers["video"]
        self._origin = min(starts.values()) if sound_leads or len(starts) == 1 else starts["video"]

    def _packets(self, container: InputContainer, kind: Kind) -> Iterator[av.Packet | None]:
        """One stream's packets, then None to drain its decoder."""
        spliced = container.format.name in ("mpegts", "mpeg")
        promised = self._duration_is_promised and self.stated_duration
        mender = Splices() if spliced else Leaps(promised or math.inf)
        # The pictures' reader needs to know where the sound ends; splices need both streams.
        kinds = self._indexes if spliced or kind == "video" else [kind]
        wanted = {self._indexes[each]: each for each in kinds}
        for stream in container.streams:
            if stream.index not in wanted:
                stream.discard = Discard.all
        cut_short = False
        try:
            for packet in container.demux(streams=list(wanted)):
                if not packet.size:  # It repeats a picture, but a decoder takes it for the end.
                    continue
                mender.mend(packet)
                cut_short = packet.is_corrupt
                if wanted[packet.stream.index] == kind:
                    yield packet
                elif kind == "video" and packet.pts is not None and not packet.is_discard:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    self.sound_end = end - self._origin
        except av.FFmpegError:
            self._damaged.add((kind, None))
        self._ends_abruptly |= cut_short
        yield None


def _best_streams(container: InputContainer) -> dict[Kind, Any]:
    streams: dict[Kind, Any] = {}
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    kinds: dict[Kind, Any] = {"video": moving, "audio": container.streams.audio}
    for kind, candidates in kinds.items():
        # A phone's spatial sound has no decoder, and comes with a plain track that has.
        if candidates := [each for each in candidates if each.codec_context] or list(candidates):
            best = container.streams.best(kind)
            streams[kind] = best if best in candidates else candidates[0]
    if not streams:
        raise MediaError("it holds no video or sound")
    return streams


def _stated_duration(container: InputContainer, streams: dict[Kind, Any]) -> float | None:
    if container.format.name == "avi" and (video := streams.get("video")) and video.frames:
        return float(video.frames * video.time_base)  # FFmpeg shortens its own to fit the file.
    if all(stream.duration for stream in streams.values()):
        return float(max(stream.duration * stream.time_base for stream in streams.values()))
    if not container.duration:
        return None
    # Matroska's own duration counts subtitles, which may outlast the film.
    tags = [re.fullmatch(_TIME_TAG, each.metadata.get("DURATION", "")) for each in streams.values()]
    tagged = (int(t[1]) * 3600 + int(t[2]) * 60 + float(t[3]) if t else math.inf for t in tags)
    return min(container.duration / av.time_base, max(tagged))


def _promises_duration(container: InputContainer) -> bool:
    """Whether the duration is from a header. FFmpeg guesses that of a bare stream."""
    name = container.format.name.split(",")[0]
    if name == "mp3":  # The header that holds its length also holds its start.
        return bool(container.start_time)
    return name in ("mov", "matroska", "avi", "flv", "asf", "mxf", "flac", "aiff", "caf")
