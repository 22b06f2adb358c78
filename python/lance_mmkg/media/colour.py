"""A still's colours: from any mode and colour space to opaque 8-bit RGB."""

import io
from functools import lru_cache

import av
import numpy as np
from PIL import Image, ImageChops, ImageCms

from lance_mmkg.media.filters import HDR_TRANSFERS, WIDE_PRIMARIES, FilterChain, colour_steps
from lance_mmkg.media.samples import from_samples
from lance_mmkg.media.transparency import flatten

_SRGB_GAMMA = 1 / 2.2
# Colours from all over the gamut, which a profile that is sRGB leaves as they are.
_PROBE = Image.fromarray(np.uint8(np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0) * 51))


def as_rgb(picture: Image.Image) -> Image.Image:
    """Opaque 8-bit RGB, with no tags but an RGB colour profile. Without one, it is sRGB."""
    info = picture.info
    profile = info.get("icc_profile") or b""
    mode = "CMYK" if picture.mode == "CMYK" else Image.getmodebase(picture.mode)
    if picture.mode.startswith(("I", "F")):
        picture = _from_deep(picture)
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        alpha = picture.getchannel("A")
    if _space(profile) == mode and mode in ("L", "CMYK"):
        picture = _from_profile(picture.convert(mode), profile)
    picture = picture.convert("RGB")
    if not profile:
        picture = _from_tags(picture, info)
    if alpha and alpha.getextrema() != (255, 255):
        picture.putalpha(alpha)
        picture = flatten(picture)
    picture.info = {"icc_profile": profile} if _space(profile) == "RGB" and mode != "CMYK" else {}
    return picture


def as_srgb(picture: Image.Image) -> Image.Image:
    """Opaque 8-bit sRGB with no tags: what models and video encoders take numbers to be."""
    picture = as_rgb(picture)
    if profile := picture.info.get("icc_profile"):
        picture = _from_profile(picture, profile)
    picture.info = {}
    return picture


def _from_deep(picture: Image.Image) -> Image.Image:
    samples = np.asarray(picture)
    shallow = from_samples(samples)
    if "transparency" in picture.info:
        shallow.putalpha(Image.fromarray(samples != picture.info["transparency"]))
    return shallow


def _space(profile: bytes) -> str | None:
    """The mode of the pictures that an ICC profile describes."""
    return {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20])


def _from_profile(picture: Image.Image, profile: bytes) -> Image.Image:
    transform = _transform(profile)
    return transform.apply(picture) if transform else picture


@lru_cache(maxsize=8)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """To sRGB. None for a profile that is sRGB, or is broken, which viewers also pass over."""
    mode = _space(profile) or ""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),  # type: ignore[arg-type]
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # Its cache is not safe to share between threads.
        )
    except ImageCms.PyCMSError:
        return None
    if mode != "RGB":
        return transform
    change = np.asarray(ImageChops.difference(transform.apply(_PROBE), _PROBE))
    return transform if change.max() > 1 else None


def _from_tags(picture: Image.Image, info: dict) -> Image.Image:
    """Apply what a file says in place of a profile: a video's colour codes, or PNG's gamma."""
    primaries, transfer = info.get("cicp", (None, None))
    if primaries in WIDE_PRIMARIES or transfer in HDR_TRANSFERS:
        even_size = picture.width + picture.width % 2, picture.height + picture.height % 2
        frame = av.VideoFrame.from_image(picture.crop((0, 0, *even_size)))
        frame.color_primaries, frame.color_trc = primaries, transfer
        steps = [*colour_steps(frame, even_size, "444"), ("format", "rgb24")]
        return FilterChain(frame, steps).feed(frame)[0].to_image().crop((0, 0, *picture.size))
    gamma = info.get("gamma")
    if gamma and "srgb" not in info and abs(gamma - _SRGB_GAMMA) > 0.06:
        return picture.point(lambda value: round(255 * (value / 255) ** (_SRGB_GAMMA / gamma)))
    return picture
