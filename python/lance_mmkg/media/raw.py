"""Camera raw files. Most pass for a TIFF or an MP4 whose first picture is a thumbnail."""

import re
from typing import BinaryIO

from PIL import ExifTags, Image

from lance_mmkg.errors import MediaError
from lance_mmkg.media.tiff import directories

# Canon's three, Fujifilm, Olympus, Panasonic, Minolta and Sigma.
_SIGNATURES = re.compile(
    rb"II\*\0....CR|....ftypcrx |II....HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb", re.DOTALL
)
# TIFF's codes for a colour filter array and for linear sensor values.
_SENSOR_DATA = (32803, 34892)


def is_raw(file: BinaryIO) -> bool:
    """Whether the picture is a sensor's values, which have to be developed."""
    file.seek(0)
    if _SIGNATURES.match(file.read(16)):
        return True
    found = directories(file)
    first = found[0] if found else {}
    is_thumbnail = first.get(ExifTags.Base.NewSubfileType) == 1 or not first.get(
        ExifTags.Base.ImageWidth
    )
    return (is_thumbnail and ExifTags.Base.SubIFDs in first) or any(
        tags.get(ExifTags.Base.PhotometricInterpretation) in _SENSOR_DATA for tags in found
    )


def develop(file: BinaryIO) -> Image.Image:
    """The picture at its full size, upright, in sRGB with the camera's white balance."""
    import rawpy

    file.seek(0)
    try:
        with rawpy.imread(file) as raw:
            return Image.fromarray(raw.postprocess(use_camera_wb=True).squeeze())
    except rawpy.LibRawError as error:
        raise MediaError(
            "it is a camera raw file that is damaged or from an unknown camera; "
            "export it as a JPEG or a TIFF"
        ) from error
