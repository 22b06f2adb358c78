"""A video or sound file: its streams, their one timeline, and what was lost in decoding."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload, open_container, read_packets
from lance_mmkg.media.holes import HoleFinder, ends_midway, loses_sync, transport_tracks
from lance_mmkg.media.timing import SLACK, Leaps, Splices, check_length, stamp_reader
from lance_mmkg.media.tracks import Track, is_spatial_copy

Kind = Literal["video", "audio"]

_USUAL_RATE = Fraction(30)
_MAX_RATE = 240
# FFmpeg's own decoders leave out a WebM file's transparency.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_TIME_TAG = r"(\d+):(\d+):(\d+\.\d+)"


class Source:
    """What a file holds. Each `decode` reads it once more from the start, and never seeks.

    Times are seconds from the first picture, or from the first sound if that comes well before.
    """

    def __init__(self, data: Path | Payload) -> None:
        self._data = data
        self.origin = Fraction(0)
        """The timestamp, in seconds, that counts as time zero."""
        self._damaged: set[Kind] = set()
        self._ends_abruptly = False
        self._unreadable: list[str] = []
        self.sound_end = Fraction(0)
        """Where the sound ends, once the video has been decoded."""
        with open_container(data) as container:
            streams = _best_streams(container)
            self._indexes = {kind: stream.index for kind, stream in streams.items()}
            main = streams.get("audio")
            sounds: list[Any] = [s for s in container.streams.audio if not is_spatial_copy(s, main)]
            sounds.sort(key=lambda stream: stream is not main)
            self.tracks = [Track.of(stream, main) for stream in sounds]
            """The sound tracks that decode, the main one first."""
            is_broadcast = container.format.name == "mpegts"
            self._listed_tracks = {s.id for s in container.streams} if is_broadcast else None
            self.stated_duration = _stated_duration(container, streams)
            self._duration_is_promised = _promises_duration(container)
            headers = {
                s.index: (s.start_time or 0) * s.time_base for s in {*streams.values(), *sounds}
            }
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

    def decode(
        self, kind: Kind, track: Track | None = None
    ) -> Generator[tuple[Fraction | None, Any], None, None]:
        """Every frame that decodes, of the main stream or a track, with any time that it has."""
        index = track.stream_index if track else self._indexes[kind]
        with open_container(self._data) as container:
            stream: Any = container.streams[index]
            if stream.codec_context is None:  # FFmpeg has no decoder for it.
                return
            decoder = _decoder(stream)
            stamp_of = stamp_reader(container.format.name, stream)
            failed = False
            for packet in self._packets(container, kind, index):
                # Sound often ends in a tag that passes for a packet, so its last does not count.
                if failed and (packet is not None or kind == "video"):
                    self._damaged.add(kind)
                try:
                    frames, failed = decoder.decode(packet), False
                except av.FFmpegError:
                    frames, failed = [], True
                for frame in frames:
                    if frame.is_corrupt:  # The decoder has painted over what it could not read.
                        self._damaged.add(kind)
                    stamp, frame.time_base = stamp_of(frame), stream.time_base
                    yield (None if stamp is None else stamp * frame.time_base - self.origin), frame

    def losses(self, duration: float) -> list[str]:
        """What is missing, once the file has been read and found to last `duration` seconds."""
        losses = [f"its {part} cannot be decoded and was left out" for part in self._unreadable]
        if self._listed_tracks and transport_tracks(self._data) - self._listed_tracks:
            losses.append("a track that begins midway through it was left out")
        stated = self.stated_duration or 0
        # Some headers give the time of the end, others the length.
        end = duration + max(float(self.origin), 0.0)
        if self._duration_is_promised and end + SLACK < stated:
            losses.append(
                f"it is truncated: {duration:.1f} s of {stated:.1f} s decoded, "
                "and the rest is missing"
            )
        elif self._ends_abruptly:
            losses.append(f"it stops abruptly at {duration:.1f} s, and may be truncated")
        elif self._damaged:
            kinds = " and ".join(sorted(self._damaged))
            losses.append(f"it is damaged: some of its {kinds} is missing or garbled")
        return losses

    @cached_property
    def _loses_sync(self) -> bool:
        """This reads the whole file, so the passes for its tracks share one answer."""
        return loses_sync(self._data)

    def _find_origin(self, headers: dict[int, Fraction]) -> None:
        """Leave out the streams that do not decode, and count time from the first of the rest."""
        starts = [start for start in [self._start_of("video")] if start is not None]
        if not starts and self._indexes.pop("video", None) is not None:
            self._unreadable.append("video")
        leads_before = headers[self._indexes["video"]] - SLACK if starts else math.inf
        in_file_order = sorted(self.tracks)
        for number, track in enumerate(in_file_order, 1):
            if (start := self._start_of("audio", track)) is None:
                self._unreadable.append(f"audio track {number}" if in_file_order[1:] else "audio")
                self.tracks.remove(track)
            elif headers[track.stream_index] < leads_before:
                starts.append(start)
        if not starts:
            raise MediaError("none of its video or sound can be decoded")
        self.origin = min(starts)
        self._indexes.pop("audio", None)
        if self.tracks:
            self._indexes["audio"] = self.tracks[0].stream_index

    def _start_of(self, kind: Kind, track: Track | None = None) -> Fraction | None:
        """The time of a stream's first frame. None if there is no stream, or nothing decodes."""
        if not self.has(kind):
            return None
        with closing(self.decode(kind, track)) as frames:
            return next((time or Fraction(0) for time, _ in frames), None)

    def _packets(
        self, container: InputContainer, kind: Kind, index: int
    ) -> Iterator[av.Packet | None]:
        """One stream's packets, then None to drain its decoder."""
        spliced = container.format.name in ("mpegts", "mpeg")
        promised = self._duration_is_promised and self.stated_duration
        mender = Splices() if spliced else Leaps(promised or math.inf)
        # The pictures' reader needs to know where the sound ends; splices need every stream.
        every = {*self._indexes.values(), *(track.stream_index for track in self.tracks)}
        wanted = every if spliced or kind == "video" else {index}
        holes = HoleFinder(container.format.name, container.streams[index])
        read = [s.index for s in container.streams if s.index in wanted or holes.needs_every_stream]
        for stream in container.streams:
            if stream.index not in read:
                stream.discard = Discard.all
        cut_short, sound_ends = False, {}
        try:
            for packet in read_packets(container, read):
                holes.see(packet)
                # An empty one repeats a picture, but a decoder takes it for the end.
                if not packet.size or packet.stream.index not in wanted:
                    continue
                mender.mend(packet)
                cut_short = packet.is_corrupt
                if packet.stream.index == index:
                    yield packet
                elif kind == "video" and packet.pts is not None and not packet.is_discard:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    sound_ends[packet.stream.index] = end - self.origin
                    self.sound_end = max(sound_ends.values())
        except av.FFmpegError:
            self._damaged.add(kind)
        if holes.found_any() or (container.format.name == "mpegts" and self._loses_sync):
            self._damaged.add(kind)
        self._ends_abruptly |= cut_short or ends_midway(self._data, container.format.name)
        yield None


def _decoder(stream: Any) -> Any:
    decoder = stream.codec_context
    if "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE")):
        name = _ALPHA_DECODERS.get(decoder.name)
        decoder = av.CodecContext.create(name, "r") if name else decoder
    decoder.thread_type = "AUTO"
    return decoder


def _best_streams(container: InputContainer) -> dict[Kind, Any]:
    streams: dict[Kind, Any] = {}
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    kinds: dict[Kind, Any] = {"video": moving, "audio": container.streams.audio}
    for kind, candidates in kinds.items():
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
