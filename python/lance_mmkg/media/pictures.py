"""Still pictures: read any usual format upright, and write JPEG with no tags."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pillow_heif
from PIL import Image, ImageOps

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload, open_bytes

pillow_heif.register_heif_opener()
# Pillow refuses a picture past 179 megapixels, and warns from half of that, which phones exceed.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It also warns of each malformed tag, and tags are dropped anyway.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

# Pillow's other formats include EPS, which it reads by running Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "TIFF", "BMP", "JPEG2000", "PPM", "PSD")
_ANIMATIONS_FFMPEG_PLAYS = ("GIF", "PNG")
_JPEG_QUALITY = 90


def is_still(data: Path | Payload) -> bool:
    """Whether this is a photo, rather than an animation, video, sound or something else."""
    with _opened(data) as picture:
        if picture is None:
            return False
        return not (picture.format in _ANIMATIONS_FFMPEG_PLAYS and _has_more(picture))


def has_more_pictures(data: Path | Payload) -> bool:
    """Whether a still has pages or frames after the one that `read_picture` gives."""
    with _opened(data) as picture:
        # A phone's JPEG may carry a preview or a gain map as a second picture.
        return picture is not None and picture.format not in ("MPO", "PSD") and _has_more(picture)


def read_picture(data: Path | Payload) -> Image.Image:
    """The picture upright in RGB, over white where transparent. Only its colour profile is kept."""
    with _opened(data) as opened:
        if opened is None:
            raise MediaError("it is not a picture in a supported format")
        profile = opened.info.get("icc_profile") if opened.mode.startswith("RGB") else None
        opened.getexif()
        opened.info.pop("exif", None)  # Pillow would rewrite it, and fails on some cameras' tags.
        picture = _as_rgb(ImageOps.exif_transpose(opened))
    picture.info = {"icc_profile": profile} if profile else {}
    return picture


def encode_jpeg(picture: Image.Image) -> bytes:
    """A JPEG file of an RGB picture."""
    file = io.BytesIO()
    try:
        picture.save(
            file, "JPEG", quality=_JPEG_QUALITY, icc_profile=picture.info.get("icc_profile")
        )
    except OSError as error:
        raise MediaError(f"JPEG cannot hold {picture.width}x{picture.height} pixels") from error
    return file.getvalue()


@contextmanager
def _opened(data: Path | Payload) -> Iterator[Image.Image | None]:
    with open_bytes(data) as file:
        try:
            try:
                picture = Image.open(file, formats=_FORMATS)
            except Image.UnidentifiedImageError:
                picture = None
            yield picture
        except MediaError:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds on damaged input.
            raise MediaError(f"its picture cannot be decoded: {error}") from error


def _has_more(picture: Image.Image) -> bool:
    return getattr(picture, "is_animated", False)


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        picture = picture.convert("I").point(lambda value: value / 257).convert("L")
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
