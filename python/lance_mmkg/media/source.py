"""A video or sound file: its best streams, their one timeline, and what was lost in decoding."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload, open_container

Kind = Literal["video", "audio"]

MAX_HOURS = 100
# Streams of one recording start and end a little apart. More than this is meant.
SLACK = Fraction(1, 2)
_USUAL_RATE = Fraction(30)
_MAX_RATE = 240


class Source:
    """What a file holds. Each `decode` reads it once more from the start, and never seeks.

    Times are seconds from the first picture, or from the first sound if that comes well before.
    """

    def __init__(self, data: Path | Payload) -> None:
        self._data = data
        self._origin = Fraction(0)
        self._damaged: set[tuple[Kind, int | None]] = set()
        self._unreadable: list[Kind] = []
        self.sound_end = Fraction(0)
        """Where the sound ends, once the video has been decoded."""
        with open_container(data) as container:
            streams = _best_streams(container)
            self._indexes = {kind: stream.index for kind, stream in streams.items()}
            self.stated_duration = _stated_duration(container, streams)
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
            stamp_of = _stamp_reader(container.format.name, stream)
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
        if duration + max(self._origin, 0) + SLACK < stated:
            losses.append(
                f"it is truncated: {duration:.1f} s of {stated:.1f} s decoded, "
                "and the rest is missing"
            )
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
        self._origin = starts["audio" if sound_leads or "video" not in starts else "video"]

    def _packets(self, container: InputContainer, kind: Kind) -> Iterator[av.Packet | None]:
        """One stream's packets, then None to drain its decoder."""
        splices = _Splices() if container.format.name in ("mpegts", "mpeg") else None
        # The pictures' reader needs to know where the sound ends; splices need both streams.
        kinds = self._indexes if splices or kind == "video" else [kind]
        wanted = {self._indexes[each]: each for each in kinds}
        for stream in container.streams:
            if stream.index not in wanted:
                stream.discard = Discard.all
        try:
            for packet in container.demux(streams=list(wanted)):
                if not packet.size:  # It repeats a picture, but a decoder takes it for the end.
                    continue
                if splices:
                    splices.mend(packet)
                if wanted[packet.stream.index] == kind:
                    yield packet
                elif kind == "video" and packet.pts is not None and not packet.is_discard:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    self.sound_end = end - self._origin
        except av.FFmpegError:
            self._damaged.add((kind, None))
        yield None


class Clock:
    """Times a stream's frames: it fills in a missing time, and goes on where time starts again."""

    def __init__(self) -> None:
        self._next: Fraction | None = None
        self._shift = Fraction(0)

    def time(self, stated: Fraction | None, duration: Fraction) -> Fraction:
        """When the next frame starts."""
        if stated is None:
            time = self._next or Fraction(0)
        else:
            if self._next is not None and stated + self._shift < self._next - duration - SLACK:
                self._shift = self._next - stated
            time = stated + self._shift
        self._next = time + duration
        return time


class _Splices:
    """Closes the jumps in time of a broadcast or of joined files, by one amount for all streams."""

    _LONGEST_PAUSE = 10

    def __init__(self) -> None:
        self._latest_shift = Fraction(0)
        self._shifts: dict[int, Fraction] = {}
        self._ends: dict[int, Fraction] = {}

    def mend(self, packet: av.Packet) -> None:
        if packet.dts is None or packet.pts is None:
            return
        index, time = packet.stream.index, packet.dts * packet.time_base
        shift = self._shifts.get(index, self._latest_shift)
        if index in self._ends and not self._follows(index, time + shift):
            if not self._follows(index, time + self._latest_shift):
                self._latest_shift = max(self._ends.values()) - time
            shift = self._latest_shift
        self._shifts[index] = shift
        self._ends[index] = time + shift + (packet.duration or 0) * packet.time_base
        packet.dts += round(shift / packet.time_base)
        packet.pts += round(shift / packet.time_base)

    def _follows(self, index: int, time: Fraction) -> bool:
        return self._ends[index] - SLACK < time < max(self._ends.values()) + self._LONGEST_PAUSE


def _stamp_reader(format_name: str, stream: Any) -> Callable[[Any], int | None]:
    """Where a frame's time is. For what a container does not store, FFmpeg's guess may be wild."""
    if stream.type == "video" and format_name in ("avi", "asf"):  # Only decoding times are stored.
        return lambda frame: frame.dts
    if stream.type == "audio" and format_name == "ogg":  # It runs from its start with no gaps.
        start = iter([stream.start_time])
        return lambda _: next(start, None)
    return lambda frame: frame.pts


def _best_streams(container: InputContainer) -> dict[Kind, Any]:
    streams: dict[Kind, Any] = {}
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    kinds: dict[Kind, Any] = {"video": moving, "audio": container.streams.audio}
    for kind, candidates in kinds.items():
        if candidates:
            best = container.streams.best(kind)
            streams[kind] = best if best in candidates else candidates[0]
    if not streams:
        raise MediaError("it holds no video or sound")
    return streams


def _stated_duration(container: InputContainer, streams: dict[Kind, Any]) -> float | None:
    if all(stream.duration for stream in streams.values()):
        return float(max(stream.duration * stream.time_base for stream in streams.values()))
    return container.duration / av.time_base if container.duration else None


def check_length(seconds: float | Fraction) -> None:
    """Refuse a length that only a false timestamp would give."""
    if seconds > MAX_HOURS * 3600:
        raise MediaError(f"it is longer than the limit of {MAX_HOURS} hours")
