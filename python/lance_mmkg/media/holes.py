"""Finding the damage that FFmpeg passes over: it skips to the next good packet with no error."""

import io
import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from lance_mmkg.media.container import Payload, open_bytes
from lance_mmkg.media.timing import LONGEST_PAUSE

# The bytes that may lie between two packets of a whole file, in each container that FFmpeg
# searches for the next packet. The others have an index, and a bad packet fails to decode.
_OVERHEAD = {
    "matroska,webm": 128,
    "flv": 128,
    "avi": 128,
    "nut": 128,
    "flac": 128,
    "ogg": 1024,
    "asf": 4096,
    "mpeg": 65536,
    "mpegts": math.inf,  # It is padded freely; see `loses_sync`.
}
# A transport packet's second byte where a unit starts in it, and how sound or pictures start.
_UNIT_START = re.compile(rb"[\x40-\x7f]")
_PES_HEADER = re.compile(rb"\x00\x00\x01[\xbd\xc0-\xef\xfd]")
# Reordering and interleaving put the signs of one hole up to this many packets apart.
_NEAR = 12
_LONGEST_OGG_PAGE = 65_307
_TS_PACKETS = re.compile(rb"G(?:(?:.{187}G){4}|(?:.{191}G){4}|(?:.{203}G){4})", re.DOTALL)


class HoleFinder:
    """Looks at a file's packets for the places where one stream has lost some.

    A gap in time is no proof, since a screen recording has one whenever nothing moves. Nor are
    bytes that belong to no packet, which may be padding or an index. Both together are.
    """

    def __init__(self, format_name: str, stream: Any) -> None:
        self._stream = stream
        self._overhead = _OVERHEAD.get(format_name)
        self._counts_time = (format_name, stream.type) == ("avi", "video")
        self._count = 0
        self._due: float | None = None
        self._position = self._end = -1
        # Each of these lists is in the order of the stream's packets, by their numbers.
        self._pauses: list[tuple[int, float]] = []
        self._skips: list[tuple[int, int]] = []
        self._breaks: list[int] = []
        self._keyframes: list[int] = []

    @property
    def needs_every_stream(self) -> bool:
        """Whether `see` must be given the packets of the other streams too."""
        return self._overhead not in (None, math.inf)

    def see(self, packet: av.Packet) -> None:
        """Take the file's next packet, with its times as they are stored."""
        if self._overhead is None:
            return
        if (skipped := self._bytes_before(packet)) > self._overhead:
            self._skips.append((self._count, skipped))
        if packet.stream.index != self._stream.index:
            return
        if packet.is_corrupt:
            self._breaks.append(self._count)
        if packet.is_keyframe:
            self._keyframes.append(self._count)
        if packet.dts is not None:
            if self._due is not None and packet.dts > self._due:
                pause = (packet.dts - self._due) * packet.time_base
                self._pauses.append((self._count, float(pause)))
            self._due = packet.dts + 1.5 * (packet.duration or 0)
        self._count += 1

    def found_any(self) -> bool:
        """Whether packets are missing, once all have been seen."""
        pauses = [number for number, _ in self._pauses]
        if self._counts_time:  # The packets after a hole move up, so the gap is at the end.
            ends_early = self._due is not None and self._due < self._stream.frames
            pauses = [number for number, _ in self._skips if ends_early]
        usual = max((size for number, size in self._skips if not _near(number, pauses)), default=0)
        if any(size > 1.5 * usual for _, size in self._skips):
            return True
        # A broadcast's counters also break where files were joined, but a join starts with a
        # keyframe, and its times go on or start anew.
        short = [number for number, seconds in self._pauses if seconds < LONGEST_PAUSE]
        return any(
            _near(number, short) or not _near(number, self._keyframes, 2)
            for number in self._breaks
            if number < self._count - 2  # A file that is cut off is reported as that.
        )

    def _bytes_before(self, packet: av.Packet) -> int:
        """How many were passed over. Packets that share a block or a page share its position."""
        skipped = 0
        if packet.pos is not None and packet.pos > self._position:
            skipped = packet.pos - self._end if self._position >= 0 else 0
            self._position = self._end = packet.pos
        self._end += packet.size + sum(side.data_size for side in packet.iter_sidedata())
        return skipped


def _transport_blocks(data: Path | Payload) -> Iterator[tuple[bytes, int]]:
    """A transport stream in blocks that begin with a packet, each with the size of a packet."""
    with open_bytes(data) as file:
        if start := _TS_PACKETS.search(file.read(65536)):
            size = _packet_size(start)
            file.seek(start.start())
            while block := file.read(size * 4096):
                yield block, size


def loses_sync(data: Path | Payload) -> bool:
    """Whether a transport stream has a stretch in it with none of its packets' start marks."""
    marks = b"".join(block[::size] for block, size in _transport_blocks(data))
    return re.search(rb"[^G]G", marks) is not None


def transport_tracks(data: Path | Payload) -> set[int]:
    """The ids of a transport stream's tracks. FFmpeg lists only those near its start or its end."""
    starts: Counter[int] = Counter()
    for block, size in _transport_blocks(data):
        for mark in _UNIT_START.finditer(block[1::size]):
            packet = block[mark.start() * size : (mark.start() + 1) * size].ljust(188, b"\0")
            padding = 1 + packet[4] if packet[3] & 0x20 else 0
            if _PES_HEADER.match(packet, 4 + padding):
                starts[int.from_bytes(packet[1:3]) & 0x1FFF] += 1
    # Damage can give a packet any id.
    return {track for track, count in starts.items() if count > 2}


def ends_midway(data: Path | Payload, format_name: str) -> bool:
    """Whether an Ogg file or a transport stream, which state no length, stops inside a packet."""
    if format_name not in ("ogg", "mpegts"):
        return False
    with open_bytes(data) as file:
        file.seek(max(file.seek(0, io.SEEK_END) - _LONGEST_OGG_PAGE, 0))
        tail = file.read()
    if format_name == "mpegts":
        start = _TS_PACKETS.search(tail)
        return start is not None and 0 < (len(tail) - start.start()) % _packet_size(start) < 188
    # An Ogg page's header has 27 bytes, and ends in the number of its segments' sizes.
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    end = 27 + page[26] + sum(page[27 : 27 + page[26]])
    # A download that broke off may have been given its full size in zeros.
    return len(page) < end or (len(page) > end and not any(page[end - 8 :]))


def _packet_size(start: re.Match[bytes]) -> int:
    return (len(start[0]) - 1) // 4


def _near(number: int, others: list[int], distance: int = _NEAR) -> bool:
    first = bisect_left(others, number - distance)
    return first < len(others) and others[first] <= number + distance
