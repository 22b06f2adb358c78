"""Ordinary files that a plain decoding loop gets wrong, made here from the sample footage."""

import struct
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from lance_mmkg.errors import MediaError
from lance_mmkg.ingest.clips import cut_clips
from lance_mmkg.media.payloads import verify_payload
from lance_mmkg.media.pictures import read_picture
from lance_mmkg.media.sound import SAMPLE_RATE, read_samples, read_sound
from lance_mmkg.media.source import Source
from support.footage import (
    BIKES_CUTS,
    beep_times,
    ffmpeg,
    flash_times,
    grey,
    grey_frames,
    make_beacon,
    nodes,
    onsets,
    probe,
    saved,
)

SMALL = ["-vf", "scale=160:68"]


def cuts(graph):
    return [clip.start for clip in nodes(graph, "VIDEO_CLIP")[1:]]


def test_a_change_of_size_keeps_the_cuts_and_each_picture_whole(ingestor, bikes, tmp_path):
    stream = ["-c:v", "libx264", "-bf", 0, "-f", "mpegts"]
    first = ffmpeg("-i", bikes, "-t", 4, *SMALL, *stream, "-")
    rest = ffmpeg("-ss", 4, "-i", bikes, "-s", "320x136", *stream, "-output_ts_offset", 4, "-")
    (tmp_path / "grows.ts").write_bytes(first + rest)
    assert ingestor.ingest(tmp_path / "grows.ts").duration == 10
    assert cuts(ingestor.graph) == BIKES_CUTS
    clips = nodes(ingestor.graph, "VIDEO_CLIP")
    assert [clip.metadata["resolution"] for clip in clips] == ["160x68"] * 3 + ["320x136"] * 3
    changing = grey_frames(saved(clips[2], tmp_path))
    assert np.abs(changing - grey_frames(bikes)[76:137]).mean() < 3


def test_a_browser_recording_needs_no_duration(ingestor, bikes, tmp_path):
    vp8 = ["-c:v", "libvpx", "-deadline", "realtime", "-cpu-used", -8, "-f", "webm"]
    (tmp_path / "a.webm").write_bytes(ffmpeg("-i", bikes, *SMALL, *vp8, "-"))
    result = ingestor.ingest(tmp_path / "a.webm")
    assert (result.duration, result.warnings, cuts(ingestor.graph)) == (10, (), BIKES_CUTS)


def test_joined_broadcasts_run_on_and_stay_in_step(ingestor, tmp_path):
    h264 = [2, "160x120", 25, "-c:v", "libx264"]
    part = make_beacon(tmp_path / "part.ts", *h264).read_bytes()
    late = make_beacon(tmp_path / "late.ts", *h264, "-output_ts_offset", 900)
    (tmp_path / "joined.ts").write_bytes(part + part + late.read_bytes() + part)
    result = ingestor.ingest(tmp_path / "joined.ts")
    assert (result.duration, result.warnings) == (pytest.approx(8, abs=0.4), ())
    [clip] = nodes(ingestor.graph, "VIDEO_CLIP")
    flashes = flash_times(saved(clip, tmp_path))
    assert len(flashes) == 8
    assert beep_times(saved(clip, tmp_path)) == pytest.approx(flashes - 0.02, abs=0.035)


@pytest.mark.parametrize(
    ("picture_delay", "sound_delay", "flashes", "beeps"),
    [(0, 2, [0.52, 1.52], [2.5, 3.5]), (2, 0, [2.52, 3.52], [0.5, 1.5])],
    ids=["sound comes late and outlasts the picture", "picture comes late"],
)
def test_no_sound_is_lost_or_moved(ingestor, tmp_path, picture_delay, sound_delay, flashes, beeps):
    beacon = make_beacon(tmp_path / "beacon.mkv", 2, "160x120", 25, "-c:a", "flac")
    inputs = ["-itsoffset", picture_delay, "-i", beacon, "-itsoffset", sound_delay, "-i", beacon]
    ffmpeg(*inputs, "-map", "0:v", "-map", "1:a", "-c", "copy", tmp_path / "apart.mkv")
    result = ingestor.ingest(tmp_path / "apart.mkv")
    assert (result.duration, result.warnings) == (pytest.approx(4, abs=0.01), ())
    [clip] = nodes(ingestor.graph, "VIDEO_CLIP")
    assert flash_times(saved(clip, tmp_path)) == pytest.approx(flashes, abs=0.002)
    assert onsets(read_samples(clip.payload), SAMPLE_RATE) == pytest.approx(beeps, abs=0.005)


def test_a_slide_shown_for_long_still_gives_bounded_clips(ingestor, bikes, tmp_path):
    slides = "select='eq(n,0)+eq(n,100)+eq(n,101)',setpts='if(N,25+N/25,0)/TB',scale=160:68"
    ffmpeg("-i", bikes, "-vf", slides, "-vsync", "vfr", "-bf", 0, tmp_path / "slides.mkv")
    result = ingestor.ingest(tmp_path / "slides.mkv")
    assert (result.duration, result.frames) == (25.12, 26)
    assert cuts(ingestor.graph) == [10, 20]


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, -1, -1, 0), lambda frame: np.rot90(frame, 2).T),
    ],
)
def test_the_whole_display_matrix_is_applied(ingestor, carphone, tmp_path, matrix, shown):
    path = tmp_path / "phone.mp4"
    ffmpeg("-i", carphone, "-frames:v", 3, "-vf", "setsar=1", path)
    expected = shown(grey_frames(path)[0])
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    ingestor.ingest(path)
    [frame], [clip] = nodes(ingestor.graph, "IMAGE"), nodes(ingestor.graph, "VIDEO_CLIP")
    assert read_picture(frame.payload).size == ((144, 176) if b else (176, 144))
    assert np.abs(grey(frame.payload) - expected).mean() < 4
    assert np.abs(grey_frames(saved(clip, tmp_path))[0] - expected).mean() < 4


def test_pixels_are_made_square(ingestor, carphone, tmp_path):
    ingestor.ingest(carphone)
    [clip] = nodes(ingestor.graph, "VIDEO_CLIP")
    video = probe(saved(clip, tmp_path))["video"]
    assert (video["width"], video["height"]) == (192, 144)
    assert video.get("sample_aspect_ratio", "1:1") == "1:1"
    assert Fraction(video["avg_frame_rate"]) == Fraction(30000, 1001)


def test_interlaced_footage_loses_its_combs(ingestor, tmp_path):
    moving = "color=black:s=128x96:r=50:d=1.2,geq=lum='255*lt(mod(X+8*N,64),32)':cb=128:cr=128"
    fields = ["-vf", "tinterlace=interleave_top", "-flags", "+ilme+ildct", "-top", 1]
    ffmpeg("-f", "lavfi", "-i", moving, *fields, "-c:v", "libx264", tmp_path / "tape.m2ts")
    assert ingestor.ingest(tmp_path / "tape.m2ts").duration == 1.2
    rows = grey(nodes(ingestor.graph, "IMAGE")[1].payload, (128, 96))
    assert np.abs(np.diff(rows, axis=0)).mean() < 5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("full_range.avi", ["-c:v", "mjpeg", "-pix_fmt", "yuvj422p"]),
        ("rgb.mov", ["-c:v", "qtrle"]),
        ("hd.mp4", ["-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709"]),
        ("ten_bit.mkv", ["-pix_fmt", "yuv444p10le"]),
        ("moving.apng", []),
    ],
)
def test_colours_survive(ingestor, tmp_path, name, options):
    ffmpeg("-f", "lavfi", "-i", "color=0x28c850:s=64x48:d=0.2", *options, tmp_path / name)
    ingestor.ingest(tmp_path / name)
    [frame], [clip] = nodes(ingestor.graph, "IMAGE"), nodes(ingestor.graph, "VIDEO_CLIP")
    played = ffmpeg("-i", saved(clip, tmp_path), "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert read_picture(frame.payload).getpixel((9, 9)) == pytest.approx((40, 200, 80), abs=5)
    assert tuple(played[:3]) == pytest.approx((40, 200, 80), abs=5)


def test_a_truncated_file_keeps_what_decodes_and_says_so(ingestor, bikes, tmp_path):
    ffmpeg("-i", bikes, "-c", "copy", "-movflags", "+faststart", tmp_path / "whole.mp4")
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "whole.mp4").read_bytes()[:250_000])
    result = ingestor.ingest(tmp_path / "cut.mp4")
    assert result.duration == pytest.approx(4.4, abs=0.15)
    assert cuts(ingestor.graph) == BIKES_CUTS[:2]
    [warning] = result.warnings
    assert "truncated" in warning and "of 10.0 s" in warning


@pytest.mark.parametrize("suffix", ["avi", "mkv", "flv", "wav", "mp3", "flac"])
def test_truncation_is_noticed_in_other_containers(ingestor, tmp_path, suffix):
    path = make_beacon(tmp_path / f"a.{suffix}", 4, "64x48")
    assert ingestor.ingest(path).warnings == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "truncated" in ingestor.ingest(path).warnings[0]


def test_a_guessed_duration_is_no_sign_of_truncation(ingestor, tmp_path):
    path = make_beacon(tmp_path / "a.mp3", 20, "64x48", 1, "-q:a", 2, "-write_xing", 0)
    result = ingestor.ingest(path)
    assert (result.duration, result.warnings) == (pytest.approx(20, abs=0.1), ())


def test_subtitles_that_outlast_the_film_are_no_sign_of_truncation(ingestor, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,500 --> 00:00:09,000\nThe end\n")
    film = make_beacon(tmp_path / "a.mkv", 1, "64x48", 25, "-i", tmp_path / "a.srt")
    assert float(probe(film)["format"]["duration"]) >= 9
    assert ingestor.ingest(film).warnings == ()


def test_damage_in_the_middle_is_passed_over_and_reported(ingestor, carphone, tmp_path):
    ffmpeg("-i", carphone, "-g", 10, "-crf", 15, tmp_path / "a.mp4")
    data = bytearray((tmp_path / "a.mp4").read_bytes())
    data[50_000:70_000] = bytes(20_000)
    (tmp_path / "a.mp4").write_bytes(data)
    result = ingestor.ingest(tmp_path / "a.mp4")
    assert result.duration == pytest.approx(4.004)
    assert "damaged" in result.warnings[0]


def test_one_damaged_timestamp_does_not_stretch_the_film(ingestor, tmp_path):
    data = bytearray(make_beacon(tmp_path / "a.flv", 1, sound_rate=None).read_bytes())
    tag = 13
    for _ in range(10):
        tag += 15 + int.from_bytes(data[tag + 1 : tag + 4])
    data[tag + 4] = 0x40  # The top byte of its time in milliseconds.
    (tmp_path / "a.flv").write_bytes(data)
    assert ingestor.ingest(tmp_path / "a.flv").duration == pytest.approx(1, abs=0.05)


def test_a_false_timestamp_is_refused_at_once(ingestor, carphone, tmp_path):
    jump = ["-frames:v", 3, "-vf", "setpts=N*1000000/TB", "-vsync", "vfr", "-f", "matroska", "-"]
    (tmp_path / "jump.mkv").write_bytes(ffmpeg("-i", carphone, *jump))
    with pytest.raises(MediaError, match="limit of 100 hours"):
        ingestor.ingest(tmp_path / "jump.mkv")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv", "ogv", "mp3", "wav"])
def test_random_damage_gives_clips_or_a_refusal(tmp_path, suffix):
    path = make_beacon(tmp_path / f"a.{suffix}", 2, "48x32", 10, "-bitexact", sound_rate=22050)
    whole = np.fromfile(path, np.uint8)
    random, played = np.random.default_rng(7), 0
    for _ in range(5):
        data = whole.copy()
        data[random.integers(len(data) * 2 // 3, len(data), 3)] = random.integers(256, size=3)
        with suppress(MediaError):
            source = Source(data.tobytes())
            if source.has("video"):
                verify_payload(next(cut_clips(source, 1, 10)).mp4)
            played += next(read_sound(source), None) is not None
    assert played


def test_location_tags_stay_behind(ingestor, tmp_path):
    tags = ["-metadata", "location=+48.8584+002.2945/", "-metadata:s", "title=At 12 Rue Cler"]
    source = make_beacon(tmp_path / "trip.mov", 1, "160x120", 25, *tags)
    assert b"48.8584" in source.read_bytes()
    ingestor.ingest(source)
    [clip] = nodes(ingestor.graph, "VIDEO_CLIP")
    assert not any(tag in clip.payload for tag in (b"48.8584", b"loci", b"Rue Cler"))
