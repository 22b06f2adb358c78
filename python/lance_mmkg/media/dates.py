"""When a file says that it was recorded. A time with no zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from PIL.ExifTags import Base

from lance_mmkg.media.container import open_container
from lance_mmkg.media.pictures import exif_tags

# Apple's tag outlives an export, which gives `creation_time` the time of the export.
_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "date")
_PHOTO_TAGS = (
    (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
)
# A clock that was never set gives the first day of its count.
_UNSET = ("1904-01-01", "1970-01-01")


def recording_date(path: Path) -> datetime | None:
    """The date in a video's or a sound file's tags."""
    with open_container(path) as container:
        tags = {
            key.lower(): value
            for owner in (*container.streams, container)
            for key, value in owner.metadata.items()
        }
    # Broadcast WAV has the day in one tag and the time in the other.
    if re.fullmatch(r"\d\d.\d\d.\d\d", time := tags.get("creation_time", "")):
        tags["creation_time"] = f"{tags.get('date')} {time[:2]}:{time[3:5]}:{time[6:]}"
    return next(filter(None, (_date(tags.get(tag, "")) for tag in _TAGS)), None)


def photo_date(path: Path) -> datetime | None:
    """The date in a photo's EXIF tags."""
    tags = exif_tags(path)
    texts = (f"{tags.get(time, '')}{tags.get(zone, '')}" for time, zone in _PHOTO_TAGS)
    return next(filter(None, map(_date, texts)), None)


def _date(text: str) -> datetime | None:
    # EXIF writes the day with colons, and pads an unknown zone with blanks.
    text = re.sub(r"^(\d{4})\W(\d\d)\W", r"\1-\2-", text.replace("\0", "").strip(": "))
    with suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(text)
        date = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
        return None if date.date().isoformat() in _UNSET else date
    return None
