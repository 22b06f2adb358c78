"""What a video becomes: clips, frames, vectors and edges."""

import uuid
from itertools import pairwise

import numpy as np
import pytest
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.ingest.clips import cut_clips
from lance_mmkg.media.source import Source
from support.footage import (
    BIKES_CUTS,
    beep_times,
    edges,
    ffmpeg,
    flash_times,
    grey,
    grey_frames,
    make_beacon,
    nodes,
    probe,
    quiet_ingestor,
    saved,
)


def spans(graph):
    return [(clip.start, clip.end) for clip in nodes(graph, "VIDEO_CLIP")]


def test_clips_are_the_scenes(bikes_graph):
    assert spans(bikes_graph) == list(pairwise([0, *BIKES_CUTS, 10]))
    assert all(uuid.UUID(clip.id) for clip in nodes(bikes_graph, "VIDEO_CLIP"))


def test_clips_hold_every_picture_once_and_play_in_a_browser(bikes_graph, bikes, tmp_path):
    source = grey_frames(bikes)
    for clip in nodes(bikes_graph, "VIDEO_CLIP"):
        path = saved(clip, tmp_path)
        expected = source[round(clip.start * 25) : round(clip.end * 25)]
        assert np.abs(grey_frames(path) - expected).mean(axis=(1, 2)).max() < 1
        found = probe(path)
        assert (found["video"]["codec_name"], found["video"]["pix_fmt"]) == ("h264", "yuv420p")
        assert float(found["format"]["duration"]) == pytest.approx(clip.end - clip.start)
        assert "audio" not in found
        assert clip.payload.index(b"moov") < clip.payload.index(b"mdat")
        assert clip.metadata == {
            "resolution": "640x272",
            "codec": "h264",
            "source_url": bikes.as_uri(),
        }


def test_frames_come_each_second_and_for_each_scene(bikes_graph, bikes):
    frames, source = nodes(bikes_graph, "IMAGE"), grey_frames(bikes)
    assert [frame.start for frame in frames] == [*range(10), 9.68]
    for frame in frames:
        assert frame.end == frame.start
        assert np.abs(source - grey(frame.payload)).mean(axis=(1, 2)).argmin() == frame.start * 25


def test_edges_chain_the_clips_and_frames(bikes_graph):
    clips, frames = nodes(bikes_graph, "VIDEO_CLIP"), nodes(bikes_graph, "IMAGE")
    assert edges(bikes_graph, "NEXT_SCENE") == sorted(pairwise(clip.id for clip in clips))
    assert edges(bikes_graph, "NEXT_FRAME") == sorted(pairwise(frame.id for frame in frames))
    assert edges(bikes_graph, "PART_OF") == sorted(
        (f.id, c.id) for f in frames for c in clips if c.start <= f.start < c.end
    )


def test_a_clips_vector_is_the_mean_of_its_frames(bikes_graph):
    frames = nodes(bikes_graph, "IMAGE")
    for clip in nodes(bikes_graph, "VIDEO_CLIP"):
        mean = np.mean([f.embedding for f in frames if clip.start <= f.start < clip.end], axis=0)
        assert clip.embedding == pytest.approx(mean / np.linalg.norm(mean), abs=1e-6)


def test_cuts_are_found_in_black_and_white(ingestor, bikes, tmp_path):
    ffmpeg("-i", bikes, "-vf", "scale=160:68,hue=s=0", tmp_path / "grey.mp4")
    ingestor.ingest(tmp_path / "grey.mp4")
    assert [start for start, _ in spans(ingestor.graph)] == [0, *BIKES_CUTS]


def test_a_long_shot_is_split_and_leaves_no_sliver(tmp_path):
    ingestor = quiet_ingestor(tmp_path / "graph", max_clip_seconds=2, frames_per_second=0.5)
    ingestor.ingest(make_beacon(tmp_path / "long.mp4", 6.04))
    assert spans(ingestor.graph) == [(0, 2), (2, 4), (4, 5.64), (5.64, 6.04)]
    assert [frame.start for frame in nodes(ingestor.graph, "IMAGE")] == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("aac.mp4", []),
        ("surround.mkv", ["-ac", 6, "-c:a", "ac3"]),
        ("late.ts", ["-c:v", "libx264", "-output_ts_offset", 100]),
        ("reordered.avi", ["-c:v", "mpeg4", "-bf", 2, "-c:a", "pcm_s16le"]),
        ("windows.wmv", []),
        ("dvd.mpg", ["-c:v", "mpeg2video", "-bf", 2]),
        ("opus.webm", ["-c:v", "libvpx"]),
        ("theora.ogv", []),
        ("prores.mov", ["-c:v", "prores", "-c:a", "pcm_s24le"]),
    ],
)
def test_each_clip_has_its_own_sound_in_step(tmp_path, name, options):
    ingestor = quiet_ingestor(tmp_path / "graph", max_clip_seconds=2)
    result = ingestor.ingest(make_beacon(tmp_path / name, 3, "160x120", 25, *options))
    assert result.warnings == ()
    assert result.duration == pytest.approx(3, abs=0.31)
    clip = nodes(ingestor.graph, "VIDEO_CLIP")[-1]
    path = saved(clip, tmp_path)
    assert probe(path)["audio"]["codec_name"] == "aac"
    assert flash_times(path) + clip.start == pytest.approx([2.52], abs=0.001)
    assert beep_times(path) + clip.start == pytest.approx([2.5], abs=0.05)


def test_only_a_frame_that_looks_the_same_shares_a_vector(ingestor, bikes, tmp_path):
    still = "trim=end_frame=1,loop=149:1,setpts=N/25/TB,scale=320:136,noise=alls=6:allf=t"
    speck = "drawbox=x=200:y=60:w=8:h=8:c=red:t=fill:enable='between(t,2.5,4.5)'"
    ffmpeg("-i", bikes, "-vf", f"{still},{speck}", "-preset", "ultrafast", tmp_path / "still.mp4")
    ingestor.ingest(tmp_path / "still.mp4")
    vectors = [frame.embedding for frame in nodes(ingestor.graph, "IMAGE")]
    assert [vectors.index(vector) for vector in vectors] == [0, 0, 0, 3, 3, 0]
    assert ingestor.graph.embedder.seen == 2


def test_a_video_gives_the_same_bytes_each_time(bikes_graph, bikes):
    again = [clip.mp4 for clip in cut_clips(Source(bikes), 1, 10)]
    assert again == [clip.payload for clip in nodes(bikes_graph, "VIDEO_CLIP")]


def test_progress_rises_to_the_end(ingestor, carphone):
    reports = []
    ingestor.ingest(carphone, on_progress=reports.append)
    assert [report.fraction for report in reports] == [0, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"frames_per_second": 0},
        {"frames_per_second": float("nan")},
        {"frames_per_second": 1000},
        {"max_clip_seconds": 0.5},
        {"max_clip_seconds": float("inf")},
    ],
)
def test_senseless_options_are_refused(tmp_path, options):
    with pytest.raises(InvalidInputError, match="must be"):
        quiet_ingestor(tmp_path / "graph", **options)
