"""Where clips begin: at each cut, and inside a shot that runs long."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby

from lance_mmkg.ingest.cuts import SHORTEST_SCENE, with_cuts
from lance_mmkg.media.video import Picture

# The most pictures held back, to see that a shot is about to end.
_LOOKAHEAD = 10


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
        ends_soon = scene_end is not None and scene_end - picture.start <= SHORTEST_SCENE
        end = scene_end if scene_end is not None and ends_soon else picture.end
        if begins_scene or end - clip_start > longest:
            clip_start = picture.start
        yield clip_start, picture


def _with_scene_ends(
    pictures: Iterable[Picture],
) -> Iterator[tuple[Picture, bool, Fraction | None]]:
    """Each picture, whether a scene begins with it, and the scene's end if that is in sight."""
    ahead: deque[Picture] = deque()
    cuts: deque[Fraction] = deque()

    def release() -> tuple[Picture, bool, Fraction | None]:
        picture = ahead.popleft()
        begins_scene = bool(cuts) and cuts[0] == picture.start
        if begins_scene:
            cuts.popleft()
        return picture, begins_scene, cuts[0] if cuts else None

    for picture, is_cut in with_cuts(pictures):
        ahead.append(picture)
        if is_cut:
            cuts.append(picture.start)
        if len(ahead) > _LOOKAHEAD or picture.start - ahead[0].start > SHORTEST_SCENE:
            yield release()
    if ahead:
        cuts.append(ahead[-1].end)
    while ahead:
        yield release()
