import io
import wave

import numpy as np
import pytest
from lance_mmkg.errors import MediaError
from lance_mmkg.ingest.interludes import interludes
from lance_mmkg.media.payloads import payload_pictures, verify_payload
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, encode_wav, read_samples
from PIL import ExifTags, Image, ImageCms
from support.footage import edges, ffmpeg, make_beacon, nodes, onsets


def stored_photo(ingestor, path):
    result = ingestor.ingest(path)
    [node] = nodes(ingestor.graph, "IMAGE")
    assert (result.clips, node.start, node.end) == (0, 0, 0)
    return Image.open(io.BytesIO(node.payload)), node.payload


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif", "tiff"])
def test_a_photo_is_upright_and_says_nothing_of_where_it_was_taken(ingestor, tmp_path, suffix):
    photo = Image.new("RGB", (128, 64), "blue")
    photo.paste("red", (0, 0, 64, 64))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "Rue Cler"}
    path = tmp_path / f"photo.{suffix}"
    photo.save(path, exif=exif.tobytes(), xmp=b"<x>Rue Cler</x>", comment=b"Rue Cler")
    assert b"Rue Cler" in path.read_bytes()
    stored, payload = stored_photo(ingestor, path)
    assert (stored.format, stored.size) == ("JPEG", (64, 128))
    assert stored.getpixel((32, 10)) == pytest.approx((255, 0, 0), abs=12)
    assert b"Rue Cler" not in payload and not stored.getexif()


@pytest.mark.parametrize(
    ("name", "photo", "colour"),
    [
        ("clear.png", Image.new("RGBA", (9, 9), (0, 0, 0, 0)), (255, 255, 255)),
        ("deep.png", Image.new("I;16", (9, 9), 32768), (127, 127, 127)),
        ("print.jpg", Image.new("CMYK", (9, 9), (255, 0, 0, 0)), (0, 255, 255)),
        ("still.gif", Image.new("RGB", (9, 9), "red"), (255, 0, 0)),
        ("dot.bmp", Image.new("1", (1, 1), 1), (255, 255, 255)),
        ("misnamed.mp4", Image.new("L", (9, 9), 50), (50, 50, 50)),
    ],
)
def test_every_kind_of_pixel_is_read(ingestor, tmp_path, name, photo, colour):
    photo.save(tmp_path / name, "PNG" if name.endswith("mp4") else None)
    stored, _ = stored_photo(ingestor, tmp_path / name)
    assert stored.getpixel((0, 0)) == pytest.approx(colour, abs=3)


def test_a_colour_profile_is_kept(ingestor, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (9, 9)).save(tmp_path / "wide.png", icc_profile=profile)
    assert stored_photo(ingestor, tmp_path / "wide.png")[0].info["icc_profile"] == profile


def test_pages_that_are_left_out_are_reported(ingestor, tmp_path):
    pages = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    pages[0].save(tmp_path / "scan.tif", append_images=pages[1:], save_all=True)
    assert "only the first" in ingestor.ingest(tmp_path / "scan.tif").warnings[0]


def test_a_sound_file_is_kept_whole_for_transcribing_later(ingestor, tmp_path):
    result = ingestor.ingest(make_beacon(tmp_path / "beeps.flac", 32, "16x16", 1))
    segments = nodes(ingestor.graph, "AUDIO_SEGMENT")
    assert result.duration == 32
    assert [(each.start, each.end, each.text) for each in segments] == [
        (0, 30, None),
        (30, 32, None),
    ]
    with wave.open(io.BytesIO(segments[1].payload)) as wav:
        assert wav.getparams()[:4] == (1, 2, SAMPLE_RATE, 2 * SAMPLE_RATE)
    beeps = onsets(read_samples(segments[1].payload), SAMPLE_RATE)
    assert beeps == pytest.approx([0.5, 1.5], abs=0.002)
    assert edges(ingestor.graph, "PART_OF") == []


def test_all_sound_around_speech_is_kept():
    spoken = [(1, 3), (4, 6), (4.5, 5), (50, 55)]
    sound = SoundReader([np.zeros((1, 57 * SAMPLE_RATE))])
    found = [(start, end) for start, end, _ in interludes(spoken, sound)]
    assert (found, sound.seconds_decoded) == ([(0, 1), (3, 4), (6, 36), (36, 50), (55, 57)], 57)


def test_payloads_can_be_looked_into(bikes_graph):
    clip, frame = nodes(bikes_graph, "VIDEO_CLIP")[0], nodes(bikes_graph, "IMAGE")[0]
    assert [picture.size for picture in payload_pictures(clip.payload, 3)] == [(640, 272)] * 3
    assert len(payload_pictures(clip.payload, 99)) == 30
    assert len(payload_pictures(frame.payload, 3)) == 1
    assert payload_pictures(encode_wav(np.zeros(99))) == []
    assert read_samples(clip.payload).size == 0
    for payload in (clip.payload, frame.payload):
        verify_payload(payload)
        with pytest.raises(MediaError):
            verify_payload(payload[: len(payload) // 2])


def test_sound_that_changes_its_format_midway_keeps_time(tmp_path):
    parts = [
        ffmpeg("-f", "lavfi", "-i", f"sine=r={rate}:d=2", "-ac", channels, "-f", "ac3", "-")
        for rate, channels in [(48000, 2), (48000, 6)]
    ]
    assert read_samples(b"".join(parts)).size / SAMPLE_RATE == pytest.approx(4, abs=0.1)
