import wave

import numpy as np
import pytest
from lance_mmkg.ingest.clips import cut_clips
from lance_mmkg.media.join import Piece, join
from lance_mmkg.media.mixing import joined
from lance_mmkg.media.sound import SAMPLE_RATE, read_channels, read_samples
from lance_mmkg.media.source import Source
from support.footage import ffmpeg

PITCHES = [300, 500, 700, 900, 1100, 1300]
PICTURE = ["-f", "lavfi", "-i", "color=gray:s=32x32:r=5:d=2"]


def tone(*pitches, layout=None, seconds=2):
    """An ffmpeg input with one pitch in each channel. A negative pitch has the opposite phase."""
    waves = "|".join(f"0.2*sin(2*PI*{pitch}*t)" for pitch in pitches)
    return ["-f", "lavfi", "-i", f"aevalsrc={waves}:d={seconds}" + f":c={layout}" * bool(layout)]


def pitches(samples):
    """Those of PITCHES that can be heard."""
    spectrum = np.abs(np.fft.rfft(samples[-SAMPLE_RATE:])) * 2 / SAMPLE_RATE
    return [pitch for pitch in PITCHES if spectrum[pitch] > 0.01]


def film(path, *sounds, options=()):
    maps = [word for index in range(len(sounds) + 1) for word in ("-map", index)]
    ffmpeg(*PICTURE, *(word for sound in sounds for word in sound), *maps, *options, path)
    return path


def clip_of(path, **options):
    [clip] = cut_clips(Source(path), 1, 10, **options)
    return clip.mp4


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_tracks_play_together_until_the_longest_ends(tmp_path, suffix):
    path = film(tmp_path / f"screen.{suffix}", tone(300, 500), tone(700, seconds=4))
    samples = read_samples(clip_of(path))
    assert len(samples) / SAMPLE_RATE == pytest.approx(4, abs=0.1)
    assert pitches(samples[: 2 * SAMPLE_RATE]) == [300, 500, 700]
    assert pitches(samples) == [700]


@pytest.mark.parametrize(
    "options",
    [
        ["-metadata:s:a:0", "language=eng", "-metadata:s:a:1", "language=fra"],
        ["-disposition:a:0", "default", "-disposition:a:1", "comment"],
    ],
)
def test_a_dub_or_commentary_plays_only_where_the_main_track_is_silent(tmp_path, options):
    path = film(tmp_path / "film.mkv", tone(300), tone(700, seconds=5), options=options)
    samples = read_samples(clip_of(path))
    assert (pitches(samples[: 2 * SAMPLE_RATE]), pitches(samples)) == ([300], [700])


def test_a_track_that_repeats_another_adds_no_echo(tmp_path):
    noise = ["-f", "lavfi", "-i", "anoisesrc=d=2:a=0.2:seed=1:r=16000"]
    options = ["-filter:a:1", "adelay=30,atrim=0:2", "-c:a", "flac"]
    path = film(tmp_path / "twice.mkv", noise, noise, options=options)
    first, second = joined(list(read_channels(Source(path))))
    assert not np.allclose(first, second)
    np.testing.assert_allclose(read_samples(path.read_bytes()), first, atol=1e-6)


@pytest.mark.parametrize(
    ("sound", "heard"),
    [(tone(300, -300), [300]), (tone(*PITCHES, layout="5.1"), PITCHES)],
)
def test_the_mix_to_mono_cancels_and_drops_nothing(sound, heard):
    assert pitches(read_samples(ffmpeg(*sound, "-f", "flac", "-"))) == heard


@pytest.mark.parametrize("count", [3, 6, 9, 64, 65, 130])
def test_any_number_of_unlabelled_channels_is_read(tmp_path, count):
    samples = np.zeros((8000, count), "i2")
    samples[:, -1] = 6000 * np.sin(2 * np.pi * 500 * np.arange(8000) / 8000)
    with wave.open(str(path := tmp_path / "array.wav"), "wb") as file:
        file.setparams((count, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    channels = joined(list(read_channels(Source(path))))
    assert [pitches(channel) for channel in channels] == [[]] * (count - 1) + [[500]]
    np.testing.assert_allclose(read_samples(path.read_bytes()), channels[-1], atol=1e-6)


def test_a_clip_keeps_channels_apart_on_request_and_plays_only_their_mix(tmp_path):
    sounds = tone(300, 500, 700, layout="3.0"), tone(900)
    path = film(tmp_path / "film.mkv", *sounds, options=["-c:a", "flac"])
    plain, kept = clip_of(path), clip_of(path, keep_channels=True)
    assert [len(Source(clip).tracks) for clip in (plain, kept)] == [1, 5]
    channels = joined(list(read_channels(Source(kept))))
    assert [pitches(channel) for channel in channels] == [[300], [500], [700], [900]]
    np.testing.assert_array_equal(read_samples(kept), read_samples(plain))

    whole = Piece("clip", 0, np.inf)
    assert join([[whole]], lambda _: kept, tmp_path / "cut.mp4") == (2, True)
    assert pitches(read_samples((tmp_path / "cut.mp4").read_bytes())) == [300, 500, 700, 900]


def test_a_broadcast_that_turns_to_surround_sound_keeps_its_channels_apart(tmp_path):
    sounds = tone(300, 300), tone(*PITCHES, layout="5.1")
    parts = (film(tmp_path / "part.ts", it, options=["-c:a", "ac3"]).read_bytes() for it in sounds)
    (path := tmp_path / "evening.ts").write_bytes(b"".join(parts))
    channels = joined(list(read_channels(Source(clip_of(path, keep_channels=True)))))
    assert [pitches(channel) for channel in channels[:3]] == [[300], [500], [700]]
    assert len(channels) == 6


def test_an_iphones_spatial_copy_of_its_sound_is_no_loss(tmp_path):
    options = ["-c:a:1", "pcm_s16le", "-metadata:s:a", "handler_name=Core Media Audio"]
    data = film(tmp_path / "phone.mov", tone(300), tone(700), options=options).read_bytes()
    source = Source(data.replace(b"sowt", b"apac"))
    assert source.losses(2) == []
    assert [pitches(channel) for channel in next(read_channels(source))] == [[300]]


def test_a_track_with_no_decoder_is_reported(tmp_path):
    options = ["-c:a:0", "flac", "-c:a:1", "mp2"]
    data = film(tmp_path / "odd.mkv", tone(300), tone(700), options=options).read_bytes()
    source = Source(data.replace(b"A_FLAC", b"A_ODDS"))
    assert source.losses(2) == ["its audio track 1 cannot be decoded and was left out"]
    assert pitches(next(read_channels(source))[0]) == [700]
