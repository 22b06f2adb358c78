"""Supercuts that play a moment's own times, as a film and as a timeline."""

import numpy as np
import opentimelineio as otio
import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from lance_mmkg.search.timeline import HitTimeline
from lance_mmkg.supercut import Span
from PIL import Image
from support.footage import (
    beep_times,
    ffmpeg,
    flash_times,
    make_beacon,
    nodes,
    probe,
    quiet_ingestor,
)
from support.searching import node

TALK = "a talk é.mp4"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("moments")


@pytest.fixture(scope="module")
def graph(folder):
    """A talk in clips of up to 6 s, with sentences, and one file of each other kind."""
    ingestor = quiet_ingestor(folder / "graph", max_clip_seconds=6)
    talk = ingestor.ingest(make_beacon(folder / TALK, 12)).asset_id
    make_beacon(folder / "camera.mov", 3, "96x64", "30000/1001", "-timecode", "01:00:00;00")
    make_beacon(folder / "radio.wav", 35, "16x16", 1)
    Image.new("RGB", (64, 64), "white").save(folder / "photo.png")
    for name in ("camera.mov", "radio.wav", "photo.png"):
        ingestor.ingest(folder / name)
    words = np.sin(np.arange(3 * SAMPLE_RATE, dtype=np.float32))
    words[round(1.35 * SAMPLE_RATE) : round(1.45 * SAMPLE_RATE)] = 0
    times = {"alone": (1.25, 2.75), "across": (5.25, 7), "next": (7, 7.9), "long": (8, 11)}
    ingestor.graph.append(
        [
            node(name, "AUDIO_SEGMENT", *span, talk, text=name) | {"blob_data": encode_wav(words)}
            for name, span in times.items()
        ]
    )
    return ingestor.graph


def moment(graph, node_id):
    timeline = HitTimeline(graph, node_id)
    return timeline.moment([timeline.hit], timeline.hit, 0.9)


@pytest.mark.parametrize(
    ("parts", "played"),
    [
        (["alone"], [(1, 3)]),
        (["across"], [(5, 7)]),
        (["next"], [(7, 8)]),
        (["across", "next"], [(5, 8)]),
        (["next", "across", "across"], [(7, 8), (5, 7), (5, 7)]),
        ([(0, 0.75), (11.25, 99)], [(0, 1), (11, 12)]),
        ([(1.5, 2.5)], [(1.25, 2.75)]),
        ([(8, 9)], [(7.9, 9.4)]),
        ([(10, 11)], [(9.4, 11.25)]),
    ],
)
def test_a_moment_plays_its_times_with_room_and_no_part_of_a_word(graph, tmp_path, parts, played):
    given = [moment(graph, p) if isinstance(p, str) else Span(TALK, *p) for p in parts]
    film = graph.supercut(given, tmp_path / "out.mp4")
    length = sum(end - start for start, end in played)
    assert (film.parts, film.duration) == (len(played), pytest.approx(length, abs=0.065))
    found = probe(film.path)
    assert found["video"]["avg_frame_rate"] == "25/1"
    for track in ("video", "audio"):
        assert float(found[track]["duration"]) == pytest.approx(film.duration, abs=0.005)
    assert beep_times(film.path) == pytest.approx(flash_times(film.path), abs=0.035)
    if played[0][0] % 1 == 0:
        assert flash_times(film.path)[0] == pytest.approx(0.5, abs=0.03)


def test_moments_mix_with_ids_photos_and_sound(graph, tmp_path):
    (photo,) = nodes(graph, "IMAGE", graph.resolve_asset("photo.png"))
    (clip,) = nodes(graph, "VIDEO_CLIP", graph.resolve_asset("camera.mov"))
    parts = [Span("radio.wav", 29.25, 30.75), moment(graph, photo.id), clip.id]
    film = graph.supercut(parts, tmp_path / "out.mp4")
    assert film.duration == pytest.approx(2 + 2 + 3, abs=0.02)
    assert beep_times(film.path) == pytest.approx([0.5, 1.5, 4.5, 5.5, 6.5], abs=0.02)


def test_cuts_do_not_click_and_a_clip_that_goes_on_does_not_dip(tmp_path):
    inputs = ["-f", "lavfi", "-i", "color=gray:s=64x64:d=4", "-f", "lavfi"]
    ffmpeg(*inputs, "-i", "aevalsrc='0.5*sin(2*PI*317*t)':s=48000:d=4", tmp_path / "hum.mov")
    ingestor = quiet_ingestor(tmp_path / "graph", max_clip_seconds=2)
    ingestor.ingest(tmp_path / "hum.mov")
    graph = ingestor.graph

    def samples(parts):
        film = graph.supercut(parts, tmp_path / "out.mp4")
        raw = ffmpeg("-i", film.path, "-af", "pan=mono|c0=c0", "-f", "f32le", "-")
        return np.frombuffer(raw, np.float32)

    cut = samples([Span("hum.mov", start, start + 0.1) for start in (3.1, 1.13, 0.37, 2.71)])
    assert np.abs(np.diff(cut)).max() < 0.15 * cut.max()
    whole = samples([clip.id for clip in nodes(graph, "VIDEO_CLIP")])[4800:-4800]
    assert np.abs(whole[: len(whole) // 160 * 160]).reshape(-1, 160).max(1).min() > 0.4 * cut.max()


def test_a_timeline_points_at_the_originals(graph, folder, tmp_path):
    parts = [moment(graph, "across"), Span("camera.mov", 1.25, 1.75)]
    parts += [Span("radio.wav", 29.25, 30.75), Span("photo.png", 0, 0)]
    written = graph.supercut(parts, tmp_path / "my cut.OTIO")
    timeline = otio.adapters.read_from_file(str(written.path), "otio_json")
    assert (timeline.name, written.parts) == ("my cut", 4)
    assert written.duration == timeline.duration().to_seconds() == pytest.approx(7, abs=0.01)
    (pictures,), (sound,) = timeline.video_tracks(), timeline.audio_tracks()
    assert [item.name for item in pictures] == [TALK, "camera.mov", "", "photo.png"]
    assert [item.name for item in sound] == [TALK, "camera.mov", "radio.wav", ""]
    assert [item.duration() for item in pictures] == [item.duration() for item in sound]
    for clip in timeline.find_clips():
        assert clip.media_reference.target_url == str(folder / clip.name)
    talk, camera = (clip.source_range for clip in list(pictures)[:2])
    assert (talk.start_time.value, talk.duration.value, talk.duration.rate) == (125, 50, 25)
    assert camera.start_time.to_timecode(30000 / 1001, True) == "01:00:01;00"
    assert pictures[1].available_range().contains(camera)


@pytest.mark.parametrize(
    ("span", "error", "cause"),
    [
        (Span("absent.mp4", 0, 1), NotFoundError, "absent.mp4"),
        (Span(TALK, 20, 1e300), InvalidInputError, "nothing to play from 20"),
        (Span(TALK, 2, 1), InvalidInputError, "from 2 to 1"),
        (Span(TALK, 0, float("nan")), InvalidInputError, "from 0 to nan"),
    ],
)
def test_a_bad_span_is_refused(graph, tmp_path, span, error, cause):
    with pytest.raises(error, match=cause):
        graph.supercut(span, tmp_path / "out.mp4")


def test_a_timeline_needs_files(ingestor, tmp_path):
    ingestor.graph.append([{"id": "own", "type": "VIDEO_CLIP", "start_time": 0, "end_time": 1}])
    with pytest.raises(InvalidInputError, match="no file to point at"):
        ingestor.graph.supercut(["own"], tmp_path / "out.otio")
    assert not list(tmp_path.glob("*.otio"))
