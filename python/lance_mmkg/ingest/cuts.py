"""Finding cuts: a jump from one shot to another or a change of slide, but not a flash."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial

import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from scenedetect import AdaptiveDetector, FrameTimecode

from lance_mmkg.ingest.glances import GLANCE_SIZE, Glances
from lance_mmkg.ingest.slides import SECONDS_REMEMBERED, is_new_slide
from lance_mmkg.media.video import Picture

SHORTEST_SCENE = Fraction(2, 5)
# A picture is judged once this much has followed it. The count bounds memory at high rates.
_SECONDS_AHEAD, _MOST_AHEAD = 0.5, 30
_WINDOW = 3
# Two pictures of one shot correlate at least this well, and those of two shots seldom do.
_SAME_SHOT = 0.5


def with_cuts(pictures: Iterable[Picture]) -> Iterator[tuple[Picture, bool]]:
    """Each picture, and whether a scene begins with it."""
    finder = _CutFinder()
    ahead: deque[Picture] = deque()
    for picture in pictures:
        ahead.append(picture)
        finder.add(picture)
        while len(ahead) > _MOST_AHEAD or (
            len(ahead) > _WINDOW and picture.start - ahead[0].start >= _SECONDS_AHEAD
        ):
            yield ahead[0], finder.is_cut(ahead.popleft())
    while ahead:
        yield ahead[0], finder.is_cut(ahead.popleft())


class _CutFinder:
    """A jump is a change that stands out from those around it, in colour or in brightness alone.

    The second rule is for black-and-white footage, where two of the three channels never change.
    """

    def __init__(self) -> None:
        detector = partial(AdaptiveDetector, min_scene_len=0, window_width=_WINDOW)
        self._detectors = [
            detector(adaptive_threshold=2.0, min_content_val=27.0),
            detector(adaptive_threshold=2.5, min_content_val=35.0, luma_only=True),
        ]
        self._reformatter = VideoReformatter()
        self._glances = Glances(SECONDS_REMEMBERED)
        self._added = self._judged = 0
        self._jumps: set[int] = set()
        self._last_cut = Fraction(0)

    def add(self, picture: Picture) -> None:
        """Take the next picture."""
        small = self._reformatter.reformat(
            picture.frame, *GLANCE_SIZE, "bgr24", interpolation="AREA", threads=1
        ).to_ndarray()
        self._glances.add(float(picture.start), cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
        smaller = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        # The detectors only count pictures, so any rate will do.
        position = FrameTimecode(self._added, fps=1.0)
        for detector in self._detectors:
            self._jumps.update(jump.frame_num for jump in detector.process_frame(position, smaller))
        self._added += 1

    def is_cut(self, picture: Picture) -> bool:
        """Judge the first picture that has not been judged."""
        self._glances.move_to(float(picture.start))
        jumps = self._judged in self._jumps
        self._jumps.discard(self._judged)
        self._judged += 1
        if picture.start - self._last_cut < SHORTEST_SCENE:
            return False
        since_cut = float(picture.start - self._last_cut)
        is_cut = (jumps and not _is_flash(self._glances)) or is_new_slide(self._glances, since_cut)
        if is_cut:
            self._last_cut = picture.start
        return is_cut


def _is_flash(glances: Glances) -> bool:
    """Whether the shot before a jump soon comes back, or the one after it has only just gone."""
    before, after = glances.before(0, _SECONDS_AHEAD), glances.after(_SECONDS_AHEAD)
    return _comes_back(before[0], after) or _comes_back(after[0], before)


def _comes_back(shot: np.ndarray, beyond: list[np.ndarray]) -> bool:
    """Whether a shot is seen again among the pictures on the other side of a jump."""
    distance = partial(cv2.norm, normType=cv2.NORM_L1)
    flash, *others = beyond
    for other in others:
        change, jumps = distance(shot, other), min(distance(shot, flash), distance(other, flash))
        if change < 0.1 * jumps or (
            change < 0.6 * jumps and _correlation(shot, other) > _SAME_SHOT
        ):
            return True
    return False


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    coarse = [cv2.resize(each, (16, 9), interpolation=cv2.INTER_AREA) for each in (first, second)]
    return cv2.matchTemplate(coarse[0], coarse[1], cv2.TM_CCOEFF_NORMED).item()
