"""FFmpeg filter chains: a decoded frame as a player shows it, and a frame fitted to a canvas."""

import struct
from dataclasses import dataclass
from fractions import Fraction

import av
from av import VideoFrame
from av.video.reformatter import ColorRange, ColorTrc

# Every usual frame rate, 24000/1001 included, lasts a whole number of these ticks.
TICK = Fraction(1, 120_000)

# Values of FFmpeg's AVColorSpace.
BT709, UNTAGGED, BT470, BT601 = 1, 2, 5, 6
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

Step = tuple[str, str]


@dataclass(frozen=True)
class Canvas:
    """The size and colour matrix of a video track."""

    width: int
    height: int
    colorspace: int

    @classmethod
    def of(cls, frame: VideoFrame) -> "Canvas":
        """The canvas that a frame already fits."""
        return cls(frame.width, frame.height, frame.colorspace)


class FilterChain:
    """Filters in a row, for frames shaped like `sample` and timed in ticks."""

    def __init__(self, sample: VideoFrame, steps: list[Step]) -> None:
        source = (
            f"video_size={sample.width}x{sample.height}:pix_fmt={sample.format.name}"
            f":time_base={TICK}:colorspace={sample.colorspace}:range={sample.color_range}"
        )
        self._graph = av.filter.Graph()
        nodes = [self._graph.add(*step) for step in [("buffer", source), *steps]]
        self._graph.link_nodes(*nodes, self._graph.add("buffersink")).configure()

    def feed(self, frame: VideoFrame | None) -> list[VideoFrame]:
        """The frames that are ready after this one. None ends the input."""
        self._graph.vpush(frame)
        ready = []
        try:
            while True:
                ready.append(self._graph.vpull())
        except (av.BlockingIOError, av.EOFError):
            return ready


def display_steps(frame: VideoFrame, pixel_aspect: Fraction) -> list[Step]:
    """Make frames like this one progressive, upright, 8-bit SDR, with square pixels."""
    # Resampling blurs, so pixels that are square to within a hundredth count as square.
    width = frame.width * (pixel_aspect if abs(pixel_aspect - 1) > 0.01 else 1)
    scale = f"w={even(width)}:h={even(frame.height)}:out_range=tv"
    if frame.color_trc in _HDR_TRANSFERS:
        scale += ":out_transfer=bt709:out_primaries=bt709:intent=perceptual:out_color_matrix=bt709"
    elif frame.format.is_rgb or frame.colorspace not in (BT709, UNTAGGED, BT470, BT601):
        scale += ":out_color_matrix=bt709"
    deinterlace = [("bwdif", "mode=send_frame:deint=interlaced")] if frame.interlaced_frame else []
    return [*deinterlace, ("scale", scale), ("format", "yuv420p"), *_upright_steps(frame)]


def fit_steps(frame: VideoFrame, canvas: Canvas) -> list[Step]:
    """Centre frames like this one on a canvas, as large as they go, between black bars."""
    zoom = min(Fraction(canvas.width, frame.width), Fraction(canvas.height, frame.height))
    scale = f"w={even(frame.width * zoom)}:h={even(frame.height * zoom)}"
    scale += f":out_range={ColorRange.MPEG.value}:out_color_matrix={canvas.colorspace}"
    if frame.colorspace == UNTAGGED and canvas.colorspace != UNTAGGED:  # Read it as players do.
        scale += f":in_color_matrix={BT709 if frame.height >= 720 else BT601}"
    pad = f"w={canvas.width}:h={canvas.height}:x=-1:y=-1"
    return [("scale", scale), ("format", "yuv420p"), ("pad", pad)]


def even(length: float | Fraction) -> int:
    """The length rounded down to one that H.264 can hold."""
    return max(2, round(length) // 2 * 2)


def _upright_steps(frame: VideoFrame) -> list[Step]:
    """The display matrix shows the point (x, y) at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
    steps = []
    if abs(b) > abs(a):
        steps.append(("transpose", "cclock_flip"))  # Swaps x and y.
        a, d = c, b
    return steps + [(flip, "") for flip, sign in (("hflip", a), ("vflip", d)) if sign < 0]
