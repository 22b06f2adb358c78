"""FFmpeg filter chains: a decoded frame as a player shows it, and a frame fitted to a canvas."""

import struct
from dataclasses import dataclass
from fractions import Fraction

import av
from av import VideoFrame
from av.filter.context import FilterContext
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

# Every usual frame rate, 24000/1001 included, lasts a whole number of these ticks.
TICK = Fraction(1, 120_000)

# Values of FFmpeg's AVColorSpace.
BT709, UNTAGGED, BT470, BT601 = 1, 2, 5, 6
HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
WIDE_PRIMARIES = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)

Step = tuple[str, str]
# No filter of FFmpeg's, but a step that lays each frame over a copy of itself in one colour.
_UNDERLAY = "underlay"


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
        last = self._graph.add("buffer", source)
        for name, arguments in [*steps, ("buffersink", "")]:
            if name == _UNDERLAY:
                last = self._underlay(last, arguments)
            else:
                following = self._graph.add(name, arguments)
                last.link_to(following)
                last = following
        self._graph.configure()

    def feed(self, frame: VideoFrame | None) -> list[VideoFrame]:
        """The frames that are ready after this one. None ends the input."""
        self._graph.vpush(frame)
        ready = []
        try:
            while True:
                ready.append(self._graph.vpull())
        except (av.BlockingIOError, av.EOFError):
            return ready

    def _underlay(self, last: FilterContext, fill: str) -> FilterContext:
        split, ground = self._graph.add("split"), self._graph.add("lutyuv", fill)
        overlay = self._graph.add("overlay", "format=auto")
        self._graph.link_nodes(last, split, ground, overlay)
        split.link_to(overlay, output_idx=1, input_idx=1)
        return overlay


def display_steps(
    frame: VideoFrame, pixel_aspect: Fraction, ground: int | None = None
) -> list[Step]:
    """Make frames like this one progressive, upright, 8-bit SDR, with square pixels."""
    # Resampling blurs, so pixels that are square to within a hundredth count as square.
    width = frame.width * (pixel_aspect if abs(pixel_aspect - 1) > 0.01 else 1)
    deinterlace = [("bwdif", "mode=send_frame:deint=interlaced")] if frame.interlaced_frame else []
    colour = colour_steps(frame, (even(width), even(frame.height)), "420", ground)
    return [*deinterlace, *colour, *_upright_steps(frame)]


def colour_steps(
    frame: VideoFrame, size: tuple[int, int], chroma: str, ground: int | None = None
) -> list[Step]:
    """Make frames like this one 8-bit SDR in sRGB's gamut, over a grey from 0 to 255 if given."""
    scale, gamut = "w={}:h={}:out_range=tv".format(*size), []
    if frame.color_trc in HDR_TRANSFERS:
        scale += ":out_transfer=bt709:out_primaries=bt709:intent=perceptual:out_color_matrix=bt709"
    elif frame.color_primaries in WIDE_PRIMARIES:
        # The scale filter could do this too, but takes seconds to build its table.
        scale += ":out_color_matrix=bt709"
        curve = "srgb" if frame.color_trc == ColorTrc.IEC61966_2_1 else "bt709"
        given = f"iall=bt709:iprimaries={int(frame.color_primaries)}:itrc={curve}"
        gamut = [("colorspace", f"{given}:all=bt709:trc={curve}")]
    elif frame.format.is_rgb or frame.colorspace not in (BT709, UNTAGGED, BT470, BT601):
        scale += ":out_color_matrix=bt709"
    steps = [("scale", scale)]
    if ground is not None:
        fill = f"y={16 + ground * 219 // 255}:u=128:v=128:a=255"
        steps += [("format", f"yuva{chroma}p"), (_UNDERLAY, fill)]
    return [*steps, ("format", f"yuv{chroma}p"), *gamut]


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
