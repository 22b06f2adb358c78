"""Look inside a stored JPEG, MP4 or WAV."""

from collections import deque

from PIL import Image

from lance_mmkg.errors import MediaError
from lance_mmkg.media.container import Payload
from lance_mmkg.media.pictures import is_still, read_photo, read_picture
from lance_mmkg.media.sound import SAMPLE_RATE, read_sound
from lance_mmkg.media.source import Source
from lance_mmkg.media.video import read_video


def payload_pictures(
    data: Payload, count: int = 1, least_side: int | None = None
) -> list[Image.Image]:
    """A still's picture, or up to `count` evenly spaced ones of a video. Sound has none.

    `least_side` is that of `read_picture`.
    """
    if is_still(data):
        return [read_picture(data, least_side)]
    source = Source(data)
    if not source.has("video"):
        return []
    duration = source.stated_duration or _decoded_duration(source)
    times = deque(duration * (part + 0.5) / count for part in range(count))
    pictures = []
    for picture in read_video(source):
        if times[0] < picture.end:
            pictures.append(picture.frame.to_image())
        while times and times[0] < picture.end:
            times.popleft()
        if not times:
            break
    # A header that overstates the length can put every time past the end.
    return pictures or [picture.frame.to_image()]


def verify_payload(data: Payload) -> None:
    """Decode the whole payload, and raise `MediaError` if any of it is lost."""
    if is_still(data):
        if damage := read_photo(data)[1]:
            raise MediaError(damage)
        return
    source = Source(data)
    if losses := source.losses(_decoded_duration(source)):
        raise MediaError("; ".join(losses))


def _decoded_duration(source: Source) -> float:
    sound = sum(chunk.shape[1] for chunk in read_sound(source)) / SAMPLE_RATE
    pictures = read_video(source) if source.has("video") else []
    return max(sound, max((float(picture.end) for picture in pictures), default=0))
