import struct
from itertools import cycle, islice

import numpy as np
import pytest
from lance_mmkg.errors import InvalidInputError, MediaError, NotFoundError
from PIL import Image
from support.footage import (
    beep_times,
    ffmpeg,
    flash_times,
    grey_frames,
    make_beacon,
    nodes,
    probe,
    quiet_ingestor,
    saved,
)

# Each lasts about a second, with one flash and, given a sound rate, one beep.
KINDS = {
    "pal.mp4": (1, "160x120", 25, 44100),
    "ntsc.mkv": (1, "128x72", "30000/1001", 22050),
    "portrait.mov": (1, "72x128", 60, 48000),
    "silent.mp4": (1, "160x120", 24, None),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The graph, and each file's clips. The files themselves are gone."""
    folder = tmp_path_factory.mktemp("supercut")
    ingestor = quiet_ingestor(folder / "graph", max_clip_seconds=1.01)
    clips = {}
    for name, (*shape, rate) in (KINDS | {"long.mp4": (5, "96x64", "30000/1001", 44100)}).items():
        path = make_beacon(folder / name, *shape, sound_rate=rate)
        clips[name] = nodes(ingestor.graph, "VIDEO_CLIP", ingestor.ingest(path).asset_id)
        path.unlink()
    return ingestor.graph, clips


def assert_in_step(path, parts, silent=()):
    starts = np.cumsum([0, *(part.end - part.start for part in parts)])
    found = probe(path)
    for track in ("video", "audio"):
        assert float(found[track]["duration"]) == pytest.approx(starts[-1], abs=0.005)
    flashes = flash_times(path)
    assert flashes == pytest.approx(starts[:-1] + 0.51, abs=0.03)
    heard = [part not in silent for part in parts]
    assert beep_times(path) == pytest.approx(flashes[heard], abs=0.035)


def test_forty_joins_from_one_source_are_copied_and_stay_in_step(library, tmp_path):
    graph, clips = library
    parts = list(islice(cycle(clips["long.mp4"][::-1]), 41))
    film = graph.supercut([part.id for part in parts], tmp_path / "out.mp4")
    assert (film.parts, film.copied, film.duration) == (41, True, pytest.approx(41.041))
    assert_in_step(film.path, parts)
    assert np.array_equal(grey_frames(film.path)[30:60], grey_frames(saved(parts[1], tmp_path)))


def test_forty_joins_of_mixed_footage_stay_in_step(library, tmp_path):
    graph, clips = library
    parts = list(islice(cycle(clips[name][0] for name in KINDS), 41))
    film = graph.supercut([part.id for part in parts], tmp_path / "out.mp4")
    assert not film.copied
    assert_in_step(film.path, parts, silent=clips["silent.mp4"])
    video = probe(film.path)["video"]
    assert (video["width"], video["height"], video["nb_frames"]) == (160, 120, "1415")
    portrait = grey_frames(film.path)[25 + 30]
    assert portrait[:, :8].max() < 5 < portrait[:, 12:20].min()


def test_the_scenes_in_order_are_the_film_again(bikes_graph, bikes, tmp_path):
    ids = [frame.id for frame in nodes(bikes_graph, "IMAGE")]
    film = bikes_graph.supercut(ids, tmp_path / "new" / "it's: here.MP4")
    assert (film.parts, film.duration, film.copied) == (6, 10, True)
    assert "audio" not in probe(film.path)
    assert np.abs(grey_frames(film.path) - grey_frames(bikes)).mean(axis=(1, 2)).max() < 1


def test_photos_and_sound_take_their_turn(ingestor, tmp_path):
    Image.new("RGB", (301, 201), "white").save(tmp_path / "a.png")
    list(ingestor.ingest_all([tmp_path / "a.png", make_beacon(tmp_path / "b.wav", 1)]))
    [photo], [sound] = nodes(ingestor.graph, "IMAGE"), nodes(ingestor.graph, "AUDIO_SEGMENT")
    film = ingestor.graph.supercut([sound.id, photo.id, sound.id], tmp_path / "out.mp4")
    assert float(probe(film.path)["format"]["duration"]) == film.duration == 4
    assert flash_times(film.path) == pytest.approx([1])
    assert beep_times(film.path) == pytest.approx([0.5, 3.5], abs=0.005)


@pytest.mark.parametrize("kind", ["reordered", "rotated"])
def test_clips_from_elsewhere_are_played_as_a_player_would(ingestor, carphone, tmp_path, kind):
    path = tmp_path / "own.mp4"
    encode = ["-frames:v", 12, "-vf", "setsar=1", "-bf", 3 * (kind == "reordered")]
    ffmpeg("-i", carphone, *encode, path)
    if kind == "rotated":
        data = bytearray(path.read_bytes())
        struct.pack_into(">5i", data, data.index(b"tkhd") + 44, -1 << 16, 0, 0, 0, -1 << 16)
        path.write_bytes(data)
    row = {"id": "own", "type": "VIDEO_CLIP", "start_time": 0.0, "end_time": 0.4004}
    ingestor.graph.append([row | {"blob_data": path.read_bytes()}])
    film = ingestor.graph.supercut(["own", "own"], tmp_path / "out.mp4")
    assert film.duration == pytest.approx(0.8008)
    assert np.abs(grey_frames(film.path)[12:] - grey_frames(path)).mean(axis=(1, 2)).max() < 2


def test_a_refusal_names_its_cause_and_spares_the_earlier_film(ingestor, tmp_path):
    graph, out = ingestor.graph, tmp_path / "films" / "out.mp4"
    row = {"type": "VIDEO_CLIP", "start_time": 0.0, "end_time": 1.0}
    graph.append([row | {"id": "junk", "blob_data": b"junk"}, row | {"id": "bare"}])
    out.parent.mkdir()
    out.write_text("earlier")
    for ids, path, error, cause in [
        ([], out, InvalidInputError, "at least one"),
        (["absent"], out, NotFoundError, "absent"),
        (["bare"], out, InvalidInputError, "'bare' has no payload"),
        (["junk"], out, MediaError, "'junk'.*supported format"),
        (["junk"], out.with_suffix(".gif"), InvalidInputError, "MP4"),
    ]:
        with pytest.raises(error, match=cause):
            graph.supercut(ids, path)
    assert [path.read_text() for path in out.parent.iterdir()] == ["earlier"]
