"""Which changes of picture are cuts, and which frames share a vector."""

from fractions import Fraction
from itertools import combinations

import pytest
from lance_mmkg.ingest.clips import Frame
from lance_mmkg.ingest.scenes import split_into_clips
from lance_mmkg.ingest.vectors import FrameEmbedder
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import read_video
from PIL import Image, ImageDraw
from support.footage import BIKES_CUTS, ColourEmbedder, ffmpeg, nodes
from support.slides import DARK, FAINT, LIGHT, slide, talk

TITLES = ["Quarterly budget", "Hiring new staff", "Customer survey"]


def cuts(path):
    runs = split_into_clips(read_video(Source(path)), Fraction(300))
    return [float(next(run).start) for run in runs][1:]


def deck(theme=DARK):
    return [slide(title, f"Goals for {title}", f"{title} so far", theme=theme) for title in TITLES]


def embedded(*pictures):
    frames, embedder = [Frame.of(picture) for picture in pictures], ColourEmbedder()
    FrameEmbedder(embedder).embed([f.jpeg for f in frames], [f.thumbnail for f in frames])
    return embedder.seen


def test_each_slide_is_a_clip_with_a_vector_of_its_own(ingestor, tmp_path):
    first, second, _ = deck()
    flickers = ["-g", 7, "-crf", 28, "-vf", "fps=10,noise=alls=6:allf=t"]
    ingestor.ingest(talk(tmp_path / "talk.mp4", [first, second, first], *flickers))
    assert [clip.start for clip in nodes(ingestor.graph, "VIDEO_CLIP")] == [0, 2, 4]
    vectors = [frame.embedding for frame in nodes(ingestor.graph, "IMAGE")]
    assert [vectors.index(vector) for vector in vectors] == [0, 0, 2, 2, 0, 0]


@pytest.mark.parametrize("theme", [DARK, LIGHT, FAINT])
def test_slides_that_differ_in_one_digit_do_not_share_a_vector(theme):
    slides = [slide("Sales", f"They grew by {digit} million", theme=theme) for digit in "0356899"]
    assert embedded(*slides) == 6


def test_print_that_is_as_bright_as_its_ground_counts():
    red_on_blue = "#2050c0", "#e02020"
    assert embedded(*(slide(f"Sales {year}", theme=red_on_blue) for year in (2023, 2024))) == 2


def test_small_print_on_a_large_screen_counts():
    screens = [Image.new("RGB", (1920, 1080), "white") for _ in range(3)]
    for screen, total in zip(screens, ("1,305", "1,805", "13.05"), strict=True):
        ImageDraw.Draw(screen).text((900, 500), f"Total: {total}", "black", font_size=14)
    assert [embedded(*pair) for pair in combinations(screens, 2)] == [2, 2, 2]


def test_a_camera_that_sways_by_a_pixel_shows_the_same_picture(bikes):
    street = payload_pictures(bikes.read_bytes())[0]
    signed = street.copy()
    ImageDraw.Draw(signed).text((300, 100), "8", "white", font_size=14)
    sway = street.size, Image.Transform.EXTENT, (1, 0, *street.size)
    assert embedded(street, street.transform(*sway)) == 1
    assert embedded(street, signed.transform(*sway)) == 2


@pytest.mark.parametrize(
    "slides",
    [
        deck(LIGHT),
        deck(FAINT),
        [slide(title, "The same line") for title in TITLES],
        [slide(f"Sales in {year}", "The same line") for year in (2023, 2024, 2025)],
    ],
    ids=["light", "faint", "title", "digit"],
)
@pytest.mark.parametrize("rate", [1, 15])
def test_a_change_of_slide_is_a_cut(tmp_path, slides, rate):
    assert cuts(talk(tmp_path / "talk.mp4", slides, rate=rate)) == [2, 4]


def test_titles_that_stand_for_a_second_each_are_cut(tmp_path):
    slides = [slide(title, "The same line") for title in TITLES]
    ffmpeg(
        "-itsscale", 0.5, "-i", talk(tmp_path / "a.mp4", slides), "-c", "copy", tmp_path / "b.mp4"
    )
    assert cuts(tmp_path / "b.mp4") == [1, 2]


def test_slides_are_cut_beside_a_speaker(tmp_path, carphone):
    inset = [
        "-stream_loop",
        1,
        "-i",
        carphone,
        "-filter_complex",
        "[0]fps=10[a];[a][1]overlay=450:120",
    ]
    assert cuts(talk(tmp_path / "talk.mp4", deck(), *inset)) == [2, 4]


def test_slides_that_fade_into_each_other_are_cut_once(tmp_path):
    slides = [each for each in deck() for _ in range(2)]
    found = cuts(talk(tmp_path / "talk.mp4", slides, "-vf", "fps=10,tmix=6"))
    assert found == pytest.approx([4.3, 8.3], abs=0.3)


@pytest.mark.parametrize(
    "change",
    [
        "drawbox=c=white:t=fill:enable='between(t,2,2.05)'",
        "drawbox=c=black:t=fill:enable='between(t,2,2.25)'",
        "drawbox=150:32:2:24:white:fill:enable='lt(mod(t,1),0.5)'",
        "drawbox=200:320:240:16:white:fill:enable='between(t,1.5,3)'",
        "split[a][b];[b]crop=8:12,negate[c];[a][c]overlay='40+60*clip(t-1.5,0,1)':40",
        "split[a][b];[b]crop=8:12,negate[c];[a][c]overlay='if(lt(t,2),300,500)':200",
    ],
    ids=["flash", "dropout", "caret", "subtitle", "pointer moves", "pointer jumps"],
)
def test_what_happens_on_one_slide_is_no_cut(tmp_path, change):
    assert cuts(talk(tmp_path / "talk.mp4", deck()[:1] * 2, "-vf", f"fps=10,{change}")) == []


def test_a_ticking_clock_is_no_cut(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=320x240:r=10:d=5", tmp_path / "clock.avi")
    assert cuts(tmp_path / "clock.avi") == []


@pytest.mark.parametrize(
    "flash",
    [
        "eq=brightness=0.6:enable='eq(n,50)+eq(n,100)+between(n,160,162)+between(n,210,215)'",
        "drawbox=c=white:t=fill:enable='eq(n,15)+between(n,110,111)+eq(n,220)+eq(n,223)'",
        "eq=eval=frame:brightness='if(between(n,160,165),0.1*(166-n),0)'",
    ],
    ids=["bright", "white", "fading"],
)
def test_a_flash_in_moving_footage_is_no_cut(tmp_path, bikes, flash):
    ffmpeg("-i", bikes, "-vf", f"scale=160:68,{flash}", "-preset", "ultrafast", tmp_path / "a.mp4")
    assert cuts(tmp_path / "a.mp4") == BIKES_CUTS


def test_a_flash_between_two_shots_is_one_cut(tmp_path, bikes):
    flash = "scale=160:68,drawbox=c=white:t=fill:enable='between(n,137,139)'"
    ffmpeg("-i", bikes, "-vf", flash, "-preset", "ultrafast", tmp_path / "a.mp4")
    assert cuts(tmp_path / "a.mp4") == BIKES_CUTS
