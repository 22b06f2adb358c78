"""Transparency, deep samples and colour spaces, in photos and in video."""

import io
import struct

import cv2
import numpy as np
import pytest
from lance_mmkg.media.pictures import read_photo, read_picture
from lance_mmkg.models.picture import as_picture
from PIL import Image, ImageCms, ImageDraw, PngImagePlugin
from support.footage import ffmpeg, grey_frames, nodes, saved

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))
BRICK = (200, 80, 60)
# That colour's numbers in Display P3 mean this in sRGB.
P3_BRICK = (216, 69, 50)
PROPHOTO = {
    b"rXYZ": (0.7977, 0.288, 0),
    b"gXYZ": (0.1352, 0.7119, 0),
    b"bXYZ": (0.0313, 0.0001, 0.8249),
}


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def logo(*inks):
    """A bar in each ink, on a transparent ground that hides the first ink's colour."""
    picture = Image.new("RGBA", (96, 48), inks[0])
    picture.putalpha(0)
    for number, ink in enumerate(inks):
        ImageDraw.Draw(picture).rectangle((16 + 40 * number, 16, 39 + 40 * number, 31), ink)
    return picture


def ground_and_ink(picture):
    return [picture.convert("L").getpixel(point) for point in ((4, 4), (28, 24))]


def fixed(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def curve(gamma):
    return b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))


def icc(kind, tags):
    """A profile whose class, colour space and connection space are `kind`."""
    white = fixed(0.9642, 1, 0.8249)
    tags = {b"wtpt": b"XYZ " + bytes(4) + white, **tags}
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, value in tags.items():
        table, body = table + name + struct.pack(">II", start + len(body), len(value)), body + value
    header = struct.pack(">I4xI12s12x4s28x", start + len(body), 0x02100000, kind, b"acsp") + white
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def prophoto():
    points = {name: b"XYZ " + bytes(4) + fixed(*point) for name, point in PROPHOTO.items()}
    return icc(b"mntrRGB XYZ ", points | dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve(1.8)))


@pytest.mark.parametrize(("ink", "shown"), [("white", [0, 255]), ("black", [255, 0])])
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGBA") for kind in ("PNG", "WEBP", "TIFF", "AVIF", "HEIF")),
        ("PNG", "LA"),
        ("PNG", "P"),
        ("GIF", "RGBA"),
    ],
)
def test_artwork_shows_against_its_ground(kind, mode, ink, shown):
    stored, _ = read_photo(encoded(logo(ink).convert(mode), kind))
    assert ground_and_ink(stored) == pytest.approx(shown, abs=8)


def test_white_and_black_artwork_goes_on_grey():
    assert ground_and_ink(read_picture(encoded(logo("white", "black"), "PNG"))) == [128, 255]


def test_white_inside_a_dark_outline_stays_on_white():
    badge = logo("navy")
    ImageDraw.Draw(badge).rectangle((19, 19, 36, 28), "white")
    assert ground_and_ink(read_picture(encoded(badge, "PNG"))) == [255, 255]


@pytest.mark.parametrize(("ink", "shown"), [("white", [0, 255]), ("black", [255, 0])])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prores.mov", ["-c:v", "prores_ks", "-profile:v", "4444"]),
        ("animation.mov", ["-c:v", "qtrle"]),
        ("vp9.webm", ["-c:v", "libvpx-vp9"]),
        ("vp8.webm", ["-c:v", "libvpx", "-auto-alt-ref", 0]),
        ("moving.apng", []),
        ("moving.gif", ["-filter_complex", "split[a][b];[a]palettegen[p];[b][p]paletteuse"]),
    ],
)
def test_artwork_in_video_shows_against_one_ground(ingestor, tmp_path, name, options, ink, shown):
    blank = logo(ink)
    blank.putalpha(0)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgba", "-s", "96x48", "-r", 2, "-i", "-"]
    ffmpeg(*raw, *options, tmp_path / name, data=blank.tobytes() * 2 + logo(ink).tobytes() * 2)
    assert ingestor.ingest(tmp_path / name).warnings == ()
    before, during = (read_picture(frame.payload) for frame in nodes(ingestor.graph, "IMAGE"))
    assert ground_and_ink(before) == pytest.approx(shown[:1] * 2, abs=8)
    assert ground_and_ink(during) == pytest.approx(shown, abs=8)
    played = grey_frames(saved(nodes(ingestor.graph, "VIDEO_CLIP")[-1], tmp_path), (96, 48))
    assert played[-1, [4, 24], [4, 28]] == pytest.approx(shown, abs=8)


def test_video_that_never_uses_its_alpha_is_opaque(ingestor, tmp_path):
    raw = ["-f", "rawvideo", "-pix_fmt", "rgba", "-s", "16x16", "-i", "-", "-c:v", "ffv1"]
    ffmpeg(*raw, tmp_path / "capture.mkv", data=bytes([*BRICK, 0]) * 512)
    ingestor.ingest(tmp_path / "capture.mkv")
    [frame] = nodes(ingestor.graph, "IMAGE")
    assert read_picture(frame.payload).getpixel((8, 8)) == pytest.approx(BRICK, abs=5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("u2", 0, 65535),
        ("i2", -1000, 3000),
        ("i4", 0, 255),
        ("i4", 0, 2**31 - 1),
        ("u4", 0, 2**32 - 1),
        ("f4", 0, 1),
        ("f4", 0, 255),
        ("f4", -1, 1),
        ("f4", 280, 300),
        ("f8", 0, 1),
    ],
)
def test_deep_samples_keep_their_shades(dtype, black, white, channels):
    samples = (black + RAMP / 255 * (white - black)).astype(dtype)
    tiff = cv2.imencode(".tif", np.dstack([samples] * channels), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    shown = np.asarray(read_picture(tiff[1].tobytes()), int)
    assert np.abs(shown - RAMP[..., None]).max() <= 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_saved_as_sixteen_are_not_black(suffix, channels):
    samples = np.dstack([RAMP[:, 64:192] * np.uint16(16)] * channels)
    shown = read_picture(cv2.imencode(suffix, samples)[1].tobytes())
    assert shown.convert("L").getextrema() == pytest.approx((64, 191), abs=1)


def test_floats_may_hold_highlights_and_gaps():
    samples = np.full((20, 20, 3), np.divide(BRICK, 255), np.float32)
    samples[0, 0], samples[0, 1] = 7.5, np.nan
    tiff = cv2.imencode(".tif", samples[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1]
    for shown in read_picture(tiff.tobytes()), as_picture(samples):
        assert [shown.getpixel((x, 0)) for x in range(3)] == [(255, 255, 255), (0, 0, 0), BRICK]


def test_a_wide_gamut_is_stored_and_is_converted_for_models_and_films(ingestor, tmp_path):
    srgb = ImageCms.createProfile("sRGB")
    wide = ImageCms.profileToProfile(
        Image.new("RGB", (32, 32), BRICK), srgb, io.BytesIO(prophoto())
    )
    wide.save(tmp_path / "wide.png", icc_profile=prophoto())
    ingestor.ingest(tmp_path / "wide.png")
    [photo] = nodes(ingestor.graph, "IMAGE")
    stored = Image.open(io.BytesIO(photo.payload))
    assert stored.info["icc_profile"] == prophoto()
    film = ingestor.graph.supercut([photo.id], tmp_path / "film.mp4")
    played = ffmpeg("-i", film.path, "-frames:v", 1, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert tuple(played[:3]) == pytest.approx(BRICK, abs=5)
    for given in photo.payload, stored:
        assert as_picture(given).getpixel((0, 0)) == pytest.approx(BRICK, abs=4)


def test_a_printers_profile_is_applied():
    # Paper is white, the other inks are a mid grey, and black is black.
    corners = (
        bytes([255, 128, 128]) + bytes([0, 128, 128, 128, 128, 128]) * 7 + bytes([0, 128, 128])
    )
    table = b"mft1" + struct.pack(">4x3Bx", 4, 3, 2) + fixed(1, 0, 0, 0, 1, 0, 0, 0, 1)
    table += bytes(range(256)) * 4 + corners + bytes(range(256)) * 3
    profile = icc(b"prtrCMYKLab ", {b"A2B0": table})
    cyan = encoded(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG", icc_profile=profile)
    stored, _ = read_photo(cyan)
    assert (stored.getpixel((0, 0)), stored.info) == (pytest.approx([119] * 3, abs=3), {})


@pytest.mark.parametrize("mode", ["L", "LA", "I;16"])
def test_a_grey_profile_is_applied(mode):
    linear = icc(b"mntrGRAYXYZ ", {b"kTRC": curve(1)})
    half = Image.new(mode, (8, 8), {"L": 128, "LA": (128, 255), "I;16": 32896}[mode])
    stored, _ = read_photo(encoded(half, "PNG", icc_profile=linear))
    assert stored.getpixel((0, 0)) == pytest.approx([188] * 3, abs=1)


def test_a_broken_profile_is_passed_over():
    photo = encoded(Image.new("RGB", (8, 8), BRICK), "PNG", icc_profile=prophoto()[:140])
    assert read_picture(photo).getpixel((0, 0)) == BRICK


def test_a_colour_space_may_be_named_without_a_profile():
    photo, p3, linear = Image.new("RGB", (65, 63), BRICK), *(PngImagePlugin.PngInfo() for _ in "12")
    p3.add(b"cICP", bytes([12, 13, 0, 1]))
    linear.add(b"gAMA", struct.pack(">I", 100_000))
    heic = encoded(photo, "HEIF", color_primaries=12, transfer_characteristics=13)
    for file, colour in [
        (encoded(photo, "PNG", pnginfo=p3), P3_BRICK),
        (heic, P3_BRICK),
        (encoded(photo, "PNG", pnginfo=linear), (228, 151, 132)),
    ]:
        assert read_picture(file).getpixel((9, 9)) == pytest.approx(colour, abs=4)


def test_wide_gamut_video_is_converted(ingestor, tmp_path):
    tags = ["-color_primaries", "smpte432", "-color_trc", "iec61966-2-1", "-colorspace", "bt709"]
    brick = "color=0x{:02x}{:02x}{:02x}:s=64x48:d=0.2,format=rgb24".format(*BRICK)
    convert = ["-vf", "scale=out_color_matrix=bt709", "-pix_fmt", "yuv420p"]
    ffmpeg("-f", "lavfi", "-i", brick, *convert, *tags, tmp_path / "screen.mp4")
    ingestor.ingest(tmp_path / "screen.mp4")
    [frame] = nodes(ingestor.graph, "IMAGE")
    assert read_picture(frame.payload).getpixel((9, 9)) == pytest.approx(P3_BRICK, abs=5)
