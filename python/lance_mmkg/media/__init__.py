"""Decoding and encoding of video, sound and photos. Nothing here knows of graphs or models."""

from lance_mmkg.errors import needs_extra

with needs_extra("ingest"):
    import av  # noqa: F401
    import PIL  # noqa: F401
    import pillow_heif  # noqa: F401
    import simplejpeg  # noqa: F401
