"""Where clips begin: at each cut that PySceneDetect finds, and inside a shot that runs long."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import groupby

from av.video.reformatter import VideoReformatter
from scenedetect import AdaptiveDetector, FrameTimecode

from lance_mmkg.media.video import Picture

_SHORTEST_SCENE = Fraction(2, 5)
# Pictures held back: enough for the detectors' window, and to see that a shot is about to end.
_LOOKAHEAD = 12
_WINDOW = 3
# Every picture is compared at one small size, so that a change of size is not a cut or an error.
_COMPARED_SIZE = (128, 72)


def split_into_clips(pictures: Iterable[Picture], longest: Fraction) -> Iterator[Iterator[Picture]]:
    """Consecutive runs of pictures, each within one scene and at most `longest` seconds."""
    for _, run in groupby(_with_clip_starts(pictures, longest), lambda pair: pair[0]):
        yield (picture for _, picture in run)


def _with_clip_starts(
    pictures: Iterable[Picture], longest: Fraction
) -> Iterator[tuple[Fraction, Picture]]:
    clip_start = Fraction(0)
    for picture, begins_scene, scene_end in _with_scene_ends(pictures):
        # A shot that overruns by a sliver is split a little early, to leave a clip worth playing.
        ends_soon = scene_end is not None and scene_end - picture.start <= _SHORTEST_SCENE
        end = scene_end if scene_end is not None and ends_soon else picture.end
        if begins_scene or end - clip_start > longest:
            clip_start = picture.start
        yield clip_start, picture


def _with_scene_ends(
    pictures: Iterable[Picture],
) -> Iterator[tuple[Picture, bool, Fraction | None]]:
    """Each picture, whether a scene begins with it, and the scene's end if that is in sight."""
    finder = _CutFinder()
    ahead: deque[Picture] = deque()
    cuts: deque[Fraction] = deque()

    def release() -> tuple[Picture, bool, Fraction | None]:
        picture = ahead.popleft()
        begins_scene = bool(cuts) and cuts[0] == picture.start
        if begins_scene:
            cuts.popleft()
        return picture, begins_scene, cuts[0] if cuts else None

    for picture in pictures:
        ahead.append(picture)
        cuts.extend(finder.cuts_found_by(picture))
        if len(ahead) > _LOOKAHEAD:
            yield release()
    if ahead:
        cuts.append(ahead[-1].end)
    while ahead:
        yield release()


class _CutFinder:
    """A cut is a change that stands out from those around it, in colour or in brightness alone.

    The second rule is for black-and-white footage, where two of the three channels never change.
    """

    def __init__(self) -> None:
        detector = partial(AdaptiveDetector, min_scene_len=0, window_width=_WINDOW)
        self._detectors = [
            detector(adaptive_threshold=2.0, min_content_val=27.0),
            detector(adaptive_threshold=2.5, min_content_val=35.0, luma_only=True),
        ]
        self._reformatter = VideoReformatter()
        self._starts: deque[Fraction] = deque(maxlen=_WINDOW + 1)
        self._count = 0
        self._last_cut = Fraction(0)

    def cuts_found_by(self, picture: Picture) -> list[Fraction]:
        small = self._reformatter.reformat(
            picture.frame, *_COMPARED_SIZE, "bgr24", interpolation="AREA", threads=1
        ).to_ndarray()
        # The detectors only count pictures, so any rate will do.
        position = FrameTimecode(self._count, fps=1.0)
        self._count += 1
        self._starts.append(picture.start)
        verdicts = [detector.process_frame(position, small) for detector in self._detectors]
        judged = self._starts[0]
        if not any(verdicts) or judged - self._last_cut < _SHORTEST_SCENE:
            return []
        self._last_cut = judged
        return [judged]
