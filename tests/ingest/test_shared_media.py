"""Real files with a known trap each."""

from fractions import Fraction

import numpy as np
import pytest
from lance_mmkg.ingest.scenes import split_into_clips
from lance_mmkg.media.pictures import read_picture
from lance_mmkg.media.sound import SAMPLE_RATE, read_sound
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import read_video
from support.footage import grey, grey_frames, nodes, probe, saved

BUNNY = "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4"
# Model-labelled.
TEARS_CUTS = [
    *(2.167, 5.083, 6.583, 9.208, 12.875, 29.792, 32.833, 36.333, 37.542, 41.125, 46.958, 48.208),
    *(50.125, 51.417, 51.917, 53.5, 56.042, 57.417, 59.583, 61.333, 63.542, 65.458, 67.417, 68.75),
]


def scenes(source):
    """Each scene's picture times."""
    runs = split_into_clips(read_video(source), Fraction(300))
    return [[(float(picture.start), float(picture.end)) for picture in run] for run in runs]


@pytest.mark.parametrize(
    ("name", "pictures", "duration", "size", "cuts"),
    [
        (BUNNY, 120, 4, (1136, 640), []),
        ("cockatoo.mp4", 280, 14, (1280, 720), []),
        ("friday.mp4", 185, 6.17, (640, 480), []),
        ("movie-hello.ogg", 242, 8.21, (720, 480), []),
        ("nasa_13013.mp4", 390, 13.01, (480, 270), [8.008]),
        ("newtonscradle.gif", 36, 0.82, (200, 150), []),
        ("tree.avi", 68, 29.6, (320, 240), []),
    ],
)
def test_pictures_times_and_scenes(shared_media, name, pictures, duration, size, cuts):
    source = Source(shared_media / name)
    found, first = scenes(source), next(read_video(source)).frame
    assert sum(map(len, found)) == pictures
    assert found[-1][-1][1] == pytest.approx(duration, abs=0.01)
    assert [scene[0][0] for scene in found] == [0, *cuts]
    assert (first.width, first.height) == size
    assert source.losses(duration) == []


def test_cuts_in_fast_action(shared_media):
    found = [scene[0][0] for scene in scenes(Source(shared_media / "tears_of_steel.webm"))[1:]]
    right = sum(np.abs(np.subtract(TEARS_CUTS, cut)).min() < 0.01 for cut in found)
    assert right >= 22 and len(found) - right <= 1


def test_ogg_sound_with_wild_timestamps_is_whole(shared_media):
    samples = sum(chunk.shape[1] for chunk in read_sound(Source(shared_media / "movie-hello.ogg")))
    assert samples / SAMPLE_RATE == pytest.approx(8.2, abs=0.05)


def test_an_hdr_phone_video_is_upright_and_looks_ordinary(shared_media):
    source = Source(shared_media / "sample_edit_list.mp4")
    frame = next(read_video(source)).frame
    assert (frame.width, frame.height, frame.format.name) == (1080, 1920, "yuv420p")
    assert sum(1 for _ in source.decode("video")) == 77
    # Read as if it were SDR, its mean saturation is under 25.
    assert np.asarray(frame.to_image().convert("HSV"))[..., 1].mean() > 30


def test_an_odd_size_gives_a_playable_clip(shared_media, ingestor, tmp_path):
    ingestor.ingest(shared_media / "bear-vp9-odd-dimensions.webm")
    [clip] = nodes(ingestor.graph, "VIDEO_CLIP")
    assert probe(saved(clip, tmp_path))["video"]["width"] == 160
    assert len(grey_frames(saved(clip, tmp_path))) == 30


def test_cover_art_is_not_video(shared_media, ingestor):
    result = ingestor.ingest(shared_media / "bear-id3.mp3")
    assert (result.clips, result.frames, result.warnings) == (0, 0, ())
    assert ingestor.graph.assets()["kind"].to_pylist() == ["audio"]


def test_photos_are_upright(shared_media):
    upright = (shared_media / "exif_Landscape_1.jpg").read_bytes()
    turned = (shared_media / "exif_Landscape_6.jpg").read_bytes()
    assert np.abs(grey(upright) - grey(turned)).mean() < 2
    assert read_picture(shared_media / "sample_still_photo.heic").size == (1080, 1920)
