"""The TIFF files that Pillow alone reads wrongly, or not at all."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from lance_mmkg.errors import MediaError
from lance_mmkg.media.samples import decode_deep, from_samples

_HEADER_SIZES = {b"II*\0": 8, b"MM\0*": 8, b"II+\0": 16}
_THUMBNAIL_OR_MASK = 0b101
_MOST_DIRECTORIES = 16
_WHITE_IS_ZERO, _UNSIGNED = 0, (1,)


def directories(file: BinaryIO) -> list[ImageFileDirectory_v2]:
    """The tags of a TIFF's first few pictures and of those inside them. Other files have none."""
    file.seek(0)
    header = file.read(16)
    if len(header) < 16 or header[:4] not in _HEADER_SIZES:
        return []
    header = header[: _HEADER_SIZES[header[:4]]]
    found: list[ImageFileDirectory_v2] = []
    offsets: list[Any] = [ImageFileDirectory_v2(header).next]
    while offsets and len(found) < _MOST_DIRECTORIES:
        if offset := offsets.pop():
            tags = ImageFileDirectory_v2(header)
            file.seek(offset)
            tags.load(file)
            found.append(tags)
            offsets += [tags.next, *np.ravel(tags.get(Tag.SubIFDs, ())).tolist()]
    return found


def first_page(opened: TiffImageFile) -> Image.Image:
    """The first picture that is no thumbnail, with deep samples as the tags describe them."""
    if not any(_is_page(opened.tag_v2) for _ in ImageSequence.Iterator(opened)):
        opened.seek(0)
    if not opened.mode.startswith(("I", "F")):
        return opened
    samples = np.asarray(opened)
    if opened.mode == "I" and opened.tag_v2.get(Tag.SampleFormat, _UNSIGNED) == _UNSIGNED:
        samples = samples.view(np.uint32)
    picture = from_samples(samples)
    if opened.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        picture = picture.point(lambda value: 255 - value)
    picture.info["icc_profile"] = opened.info.get("icc_profile")
    return picture


def page_count(file: BinaryIO) -> int:
    """How many of its first few pictures are no thumbnail, smaller copy or mask."""
    return sum(_is_page(tags) for tags in directories(file))


def read_deep_colour(file: BinaryIO) -> Image.Image:
    """A TIFF with samples for which Pillow has no mode, such as RGB in floats."""
    tags = directories(file)[0]
    width, height = tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0)
    if width * height > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
        raise MediaError(f"its {width}x{height} picture is past the size limit")
    if tags.get(Tag.PlanarConfiguration) == 2:  # OpenCV would scramble them.
        raise MediaError("its deep samples are stored one colour after the other")
    picture = decode_deep(file)
    picture.info["icc_profile"] = tags.get(Tag.InterColorProfile)
    return picture


def _is_page(tags: ImageFileDirectory_v2) -> bool:
    return Tag.ImageWidth in tags and not tags.get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK
