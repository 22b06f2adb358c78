"""Still pictures: read any usual format upright, and write JPEG with no tags."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
import simplejpeg
from PIL import ExifTags, Image, ImageOps

from lance_mmkg.errors import MediaError
from lance_mmkg.media import raw, tiff
from lance_mmkg.media.colour import as_rgb, as_srgb
from lance_mmkg.media.container import Payload, open_bytes
from lance_mmkg.media.samples import decode_deep

pillow_heif.register_heif_opener()
# Pillow refuses a picture past 179 megapixels, and warns from half of that, which phones exceed.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It also warns of each malformed tag, and tags are dropped anyway.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

# Pillow's other formats include EPS, which it reads by running Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "TIFF", "BMP", "JPEG2000", "PPM", "PSD")
_ANIMATIONS_FFMPEG_PLAYS = ("GIF", "PNG")
_JPEGS = ("JPEG", "MPO")
_DECODED_ROW_BY_ROW = (*_JPEGS, "PNG", "GIF", "BMP", "PPM")
_JPEG_END = b"\xff\xd9"
_JPEG_QUALITY = 90
# libjpeg's warnings that mean lost pixels. Cameras often leave a few bytes between segments.
_JPEG_DAMAGE = re.compile(
    r"Corrupt JPEG data: (premature|bad|found|\d{3,} extraneous bytes before marker 0xd[0-79])"
)
# The codes of a colour space's primaries and transfer, in HEIF or AVIF and in PNG.
_CICP = re.compile(rb"colrnclx\0(.)\0(.)|\x00\x04cICP(.)(.)", re.DOTALL)
_TOLERATED_LOSS = 0.1


def is_still(data: Path | Payload) -> bool:
    """Whether this is a photo, rather than an animation, video, sound or something else."""
    with _decoding(data) as file:
        if tiff.directories(file) or raw.is_raw(file):
            return True
        opened = _open(file)
        if opened is None:
            return False
        return not (opened.format in _ANIMATIONS_FFMPEG_PLAYS and opened.is_animated)


def read_picture(data: Path | Payload, least_side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, opaque, in 8-bit sRGB, with no tags.

    With `least_side`, it may come smaller where that is quicker, but with no side under that.
    """
    with _decoding(data) as file:
        picture, lost = _read(file, least_side)
        if lost and lost > _TOLERATED_LOSS:
            raise MediaError(_loss(lost))
        return as_srgb(picture)


def read_photo(data: Path | Payload) -> tuple[Image.Image, str | None]:
    """The picture to store, and what damage it shows. It keeps a wide gamut, with its profile."""
    with _decoding(data) as file:
        picture, lost = _read(file)
        if lost is None and picture.format in _JPEGS and _is_damaged_jpeg(file):
            lost = 0.0
        return as_rgb(picture), None if lost is None else _loss(lost)


def has_more_pictures(data: Path | Payload) -> bool:
    """Whether a still has pages or frames after the one that `read_picture` gives."""
    with _decoding(data) as file:
        if raw.is_raw(file):
            return False
        if pages := tiff.page_count(file):
            return pages > 1
        opened = _open(file)
        # A phone's JPEG may carry a preview or a gain map as a second picture.
        return opened.format not in ("MPO", "PSD") and getattr(opened, "is_animated", False)


def exif_tags(data: Path | Payload) -> dict[int, Any]:
    """A photo's tags on how it was taken. It has none if they are malformed."""
    with suppress(MediaError), _decoding(data) as file:
        if opened := _open(file):
            exif = opened.getexif()
        else:  # Most camera raw files are laid out as TIFF.
            file.seek(0)
            (exif := Image.Exif()).load_from_fp(file)
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    return {}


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
def _decoding(data: Path | Payload) -> Iterator[BinaryIO]:
    with open_bytes(data) as file:
        try:
            yield file
        except MediaError:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds on damaged input.
            raise MediaError(f"its picture cannot be decoded: {error}") from error


def _open(file: BinaryIO) -> Any:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        return None


def _read(file: BinaryIO, least_side: int | None = None) -> tuple[Image.Image, float | None]:
    """The upright picture and, if its data breaks off, the share of its rows that are missing."""
    if raw.is_raw(file):
        return raw.develop(file), None
    opened = _open(file)
    if opened is None:
        if tiff.directories(file):
            return tiff.read_deep_colour(file), None
        raise MediaError("it is not a picture in a supported format")
    if _is_black_in_eight_bits(opened):
        return decode_deep(file), None
    if opened.format == "TIFF":  # Pillow turns it upright as it loads.
        return tiff.first_page(opened), None
    if least_side and opened.format in _JPEGS:
        opened.draft(None, (least_side, least_side))
    opened, lost = _loaded(opened, file)
    file.seek(0)
    if opened.format in ("HEIF", "AVIF", "PNG") and (codes := _CICP.search(file.read(4096))):
        opened.info["cicp"] = [ord(code) for code in codes.groups() if code]
    opened.getexif()
    opened.info.pop("exif", None)  # Pillow would rewrite it, and fails on some cameras' tags.
    ImageOps.exif_transpose(opened, in_place=True)
    return opened, lost


def _is_black_in_eight_bits(opened: Any) -> bool:
    """Pillow keeps the top half of 16-bit colour, of which a sensor's 12 bits leave little."""
    if (
        opened.format not in ("PNG", "TIFF")
        or opened.mode != "RGB"
        or ";16" not in str(opened.tile)
    ):
        return False
    return max(high for _, high in opened.getextrema()) < 16


def _loaded(opened: Any, file: BinaryIO) -> tuple[Image.Image, float | None]:
    """As much of the picture as decodes."""
    try:
        opened.load()
        return opened, None
    except OSError as error:
        if opened.format not in _DECODED_ROW_BY_ROW:
            raise
        if opened.format in _JPEGS and "truncated" in str(error):
            # libjpeg holds back its last rows, or all of a progressive file, until the end marker.
            file.seek(0)
            opened = Image.open(io.BytesIO(file.read() + _JPEG_END))
            lost = _share_of_rows(opened, 128) or None
        else:
            opened.tile = []  # Pillow then keeps the rows that it has.
            lost = _share_of_rows(opened, 0)
        if lost == 1:
            raise
        return opened, lost


def _share_of_rows(picture: Image.Image, blank: int) -> float:
    return float((np.asarray(picture).reshape(picture.height, -1) == blank).all(axis=1).mean())


def _is_damaged_jpeg(file: BinaryIO) -> bool:
    """Pillow drops libjpeg's warnings. Decoding at an eighth of the size is enough to get them."""
    file.seek(0)
    data = file.read() + _JPEG_END
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as warning:
        is_padded = "extraneous" in str(warning) and bytes(64) + _JPEG_END in data
        return bool(_JPEG_DAMAGE.search(str(warning))) and not is_padded
    return False


def _loss(share: float) -> str:
    part = f"{share:.0%}" if share >= 0.01 else "some"
    return f"it is truncated or damaged: {part} of its picture is missing or garbled"
