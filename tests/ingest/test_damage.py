"""Files that hold less than they seem to: cut off, holed, or with a thumbnail in front."""

import io
import struct

import numpy as np
import pytest
from lance_mmkg.errors import MediaError
from lance_mmkg.media.payloads import verify_payload
from lance_mmkg.media.pictures import has_more_pictures, read_photo, read_picture
from lance_mmkg.media.source import Source
from PIL import Image
from support.footage import ffmpeg, nodes

PHOTO = Image.fromarray(np.random.default_rng(1).integers(256, size=(20, 15, 3), dtype=np.uint8))
PHOTO = PHOTO.resize((240, 320))
H264 = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", 12, "-g", 15]


def encoded(kind, **options):
    file = io.BytesIO()
    PHOTO.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "alter",
    [
        lambda data: data[:-2],
        lambda data: data[:-1],
        lambda data: data + b"a phone's trailer",
        lambda data: data[:-2] + bytes(500) + data[-2:],
    ],
    ids=["no end marker", "half an end marker", "a trailer", "padding"],
)
def test_a_jpeg_with_all_its_pixels_is_whole(alter, progressive):
    whole = encoded("JPEG", progressive=progressive)
    picture, damage = read_photo(alter(whole))
    assert (picture.tobytes(), damage) == (read_picture(whole).tobytes(), None)


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("GIF", {})]
)
def test_a_photo_without_its_last_bytes_is_kept_with_a_warning(ingestor, tmp_path, kind, options):
    (tmp_path / "cut").write_bytes(encoded(kind, **options)[:-200])
    [warning] = ingestor.ingest(tmp_path / "cut").warnings
    assert "truncated" in warning
    [photo] = nodes(ingestor.graph, "IMAGE")
    assert np.abs(np.asarray(read_picture(photo.payload), int) - PHOTO)[:280].mean() < 10


def test_half_a_photo_does_not_pass_for_the_whole():
    half = (whole := encoded("JPEG"))[: len(whole) // 2]
    assert "% of its picture is missing" in read_photo(half)[1]
    with pytest.raises(MediaError, match="truncated"):
        read_picture(half)
    with pytest.raises(MediaError, match="truncated"):
        read_photo(encoded("PNG")[:60])


@pytest.mark.parametrize("filling", [b"", bytes(900), b"\xff\x32" * 450])
def test_a_hole_in_a_jpeg_is_reported(filling):
    data = encoded("JPEG")
    assert "damaged" in read_photo(data[:5000] + filling + data[5900:])[1]


def raw_file():
    """A 16-pixel thumbnail, and inside it a 128-pixel mosaic that is red at the top."""

    def directory(tags):
        entries = (
            struct.pack("<HHI4s", tag, 1, 4, value)
            if isinstance(value, bytes)
            else struct.pack("<HHII", tag, 4, 1, value)
            for tag, value in sorted(tags.items())
        )
        return (struct.pack("<H", len(tags)) + b"".join(entries)).ljust(504, b"\0")

    mosaic = np.zeros((96, 128), "<u2")
    mosaic[:48:2, ::2] = mosaic[49::2, 1::2] = 40_000
    thumbnail = {254: 1, 256: 16, 257: 12, 258: 8, 259: 1, 262: 2, 273: 1016, 277: 3, 279: 576}
    sensor = {254: 0, 256: 128, 257: 96, 258: 16, 259: 1, 262: 32803, 273: 1592, 277: 1, 278: 96}
    thumbnail |= {330: 512, 50706: b"\1\4\0\0"}
    sensor |= {279: mosaic.nbytes, 33422: b"\0\1\1\2"}
    head = b"II*\0\x08\0\0\0" + directory(thumbnail) + directory(sensor)
    return head + bytes(576) + mosaic.tobytes()


def test_a_raw_file_is_developed_at_its_full_size(ingestor, tmp_path):
    (tmp_path / "shot.dng").write_bytes(raw_file())
    assert ingestor.ingest(tmp_path / "shot.dng").warnings == ()
    picture = read_picture(nodes(ingestor.graph, "IMAGE")[0].payload)
    assert picture.size == (128, 96)
    assert [np.argmax(picture.getpixel((64, y))) for y in (20, 76)] == [0, 2]


def test_a_raw_file_that_cannot_be_developed_is_refused(ingestor, tmp_path):
    film = ffmpeg("-f", "lavfi", "-i", "color=d=0.1", "-brand", "crx ", "-f", "ismv", "-")
    for data in raw_file()[:3000], film:
        (tmp_path / "shot").write_bytes(data)
        with pytest.raises(MediaError, match="camera raw file"):
            ingestor.ingest(tmp_path / "shot")


def test_a_tiffs_thumbnail_is_not_its_picture():
    file, thumbnail, page = io.BytesIO(), PHOTO.reduce(8), PHOTO.copy()
    page.encoderinfo = {"tiffinfo": {254: 0}}
    thumbnail.save(file, "TIFF", tiffinfo={254: 1}, save_all=True, append_images=[page])
    assert read_picture(file.getvalue()).size == PHOTO.size
    assert not has_more_pictures(file.getvalue())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", H264),
        ("a.ts", H264),
        ("a.flv", H264),
        ("hevc.ts", ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=0"]),
        ("a.webm", ["-c:v", "libvpx", "-deadline", "realtime", "-g", 15]),
        ("a.mpg", ["-q:v", 2]),
        ("a.wmv", ["-q:v", 2]),
        ("a.ogv", ["-q:v", 8]),
        ("mjpeg.avi", ["-c:v", "mjpeg"]),
        ("a.opus", []),
        ("a.flac", []),
    ],
)
def test_a_hole_in_a_recording_is_reported(tmp_path, carphone, name, options):
    noise = ["-f", "lavfi", "-i", "anoisesrc=d=4:r=8000:seed=1"] * (not options)
    ffmpeg("-i", carphone, *noise, *options, *["-vn"] * (not options), tmp_path / name)
    data = (tmp_path / name).read_bytes()
    verify_payload(data)
    middle, size = len(data) // 2, len(data) // 12
    with pytest.raises(MediaError, match="damaged"):
        verify_payload(data[:middle] + bytes(size) + data[middle + size :])


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.ts", "a.m2ts"])
def test_a_recording_that_states_no_length_is_seen_to_be_cut_off(tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=4:seed=1", tmp_path / name)
    data = (tmp_path / name).read_bytes()
    verify_payload(data)
    kept = data[: len(data) * 2 // 3 + 11]
    for broken in kept, kept.ljust(len(data), b"\0"):
        with pytest.raises(MediaError, match=r"truncated|damaged"):
            verify_payload(broken)


def test_a_stream_that_begins_midway_stops_nothing(tmp_path):
    picture = ["-f", "lavfi", "-i", "testsrc2=s=64x64:r=10:d=10"]
    ffmpeg(*picture, "-f", "lavfi", "-i", "sine=d=10", "-f", "flv", tmp_path / "a.flv")
    # A packet of sound in another codec, for which FFmpeg starts a new stream.
    packet = b"\x08\0\0\x05\0\x27\x10\0\0\0\0" + b"\x3e\0\0\0\0" + (16).to_bytes(4)
    source = Source((tmp_path / "a.flv").read_bytes() + packet)
    assert len(list(source.decode("video"))) == 100


def test_a_track_that_a_broadcast_adds_midway_is_reported():
    def programme(start, seconds, tracks):
        sound = ["-f", "lavfi", "-i", f"anoisesrc=d={seconds}:seed=1", *["-map", 0] * tracks]
        return ffmpeg(*sound, "-output_ts_offset", start, "-f", "mpegts", "-")

    first, last = programme(0, 20, 1), programme(24, 20, 1)
    assert Source(first + programme(20, 4, 1) + last).losses(44) == []
    assert Source(first + programme(20, 4, 2) + last).losses(44) == [
        "a track that begins midway through it was left out"
    ]


def test_packets_that_a_broadcast_dropped_are_reported(tmp_path, carphone):
    data = ffmpeg("-i", carphone, *H264, "-f", "mpegts", "-")
    middle = len(data) // 376 * 188
    with pytest.raises(MediaError, match="damaged"):
        verify_payload(data[:middle] + data[middle + 100 * 188 :])


@pytest.mark.parametrize("suffix", ["mkv", "ts", "flv", "wmv", "avi", "mpg", "ogv"])
def test_the_pauses_of_a_screen_recording_are_no_damage(ingestor, tmp_path, carphone, suffix):
    pauses = ["-vf", "select='lt(mod(n,40),6)'", "-vsync", "vfr"]
    ffmpeg("-i", carphone, *pauses, tmp_path / f"screen.{suffix}")
    assert ingestor.ingest(tmp_path / f"screen.{suffix}").warnings == ()


def test_the_joined_segments_of_a_stream_are_no_damage(tmp_path, carphone):
    sound = ["-f", "lavfi", "-i", "sine=d=4"]
    segments = ["-f", "segment", "-segment_time", 1, tmp_path / "%d.ts"]
    ffmpeg("-i", carphone, *sound, *H264, "-c:a", "aac", *segments)
    parts = [path.read_bytes() for path in sorted(tmp_path.glob("*.ts"))]
    assert len(parts) > 2
    verify_payload(b"".join(parts))
