"""A supercut as an OpenTimelineIO timeline, which points at the original files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from lance_mmkg.errors import InvalidInputError, MediaError, needs_extra
from lance_mmkg.search.timeline import CLIP, FRAME
from lance_mmkg.store import GraphStore
from lance_mmkg.supercut.cuts import Cut

with needs_extra("otio"):
    from opentimelineio import opentime, schema
    from opentimelineio.opentime import RationalTime, TimeRange

    from lance_mmkg.media.container import open_container
    from lance_mmkg.media.join import PHOTO_SECONDS, STILL_RATE
    from lance_mmkg.media.source import Source


@dataclass(frozen=True)
class _Original:
    """What an editor needs to know of a source file."""

    name: str
    location: str
    duration: float | None
    rate: float | None
    """None for a photo or a sound file."""
    has_sound: bool


def write_timeline(
    graph: GraphStore, cuts: Sequence[Cut], load: Callable[[str], bytes], name: str, path: Path
) -> float:
    """Write a track of pictures and one of sound, and give their length in seconds."""
    assets = {asset["id"]: asset for asset in graph.assets().to_pylist()}
    originals: dict[str | None, _Original] = {}
    for cut in cuts:
        if cut.asset_id not in assets:
            raise InvalidInputError(
                f"node {cut.nodes[0].id!r} is in no asset, so a timeline has no file to point at"
            )
        if cut.asset_id not in originals:
            originals[cut.asset_id] = _original(assets[cut.asset_id], cut, load)
    rate = next((each.rate for each in originals.values() if each.rate), float(STILL_RATE))
    zeros = {key: _first_frame(each.location, each.rate or rate) for key, each in originals.items()}
    pictures = schema.Track("Video", kind=schema.TrackKind.Video)
    sound = schema.Track("Audio", kind=schema.TrackKind.Audio)
    for cut in cuts:
        original, zero, kind = originals[cut.asset_id], zeros[cut.asset_id], cut.nodes[0].type
        start, end = (0, float(PHOTO_SECONDS)) if kind == FRAME else (cut.start, cut.end)
        used = _frames(zero, start, end)
        whole = _frames(zero, 0, original.duration) if original.duration else None
        for track, plays in ((pictures, kind in (CLIP, FRAME)), (sound, original.has_sound)):
            reference = schema.ExternalReference(original.location, whole)
            reference.name = original.name
            clip = schema.Clip(original.name, reference, used)
            track.append(clip if plays else schema.Gap(duration=used.duration))
    timeline = schema.Timeline(name, [pictures, sound], RationalTime(0, rate))
    path.write_text(timeline.to_json_string(), encoding="utf-8")
    return timeline.duration().to_seconds()


def _original(asset: dict, cut: Cut, load: Callable[[str], bytes]) -> _Original:
    location = asset["source_url"] or asset["name"]
    # DaVinci Resolve finds no file by a file:// address, and other editors take either form.
    if location.startswith("file:///"):
        location = url2pathname(urlsplit(location).path)
    node = cut.nodes[0]
    rate, has_sound = None, node.type != FRAME
    if node.type == CLIP:
        source = Source(load(node.id))
        rate, has_sound = float(source.rate), source.has("audio")
    return _Original(asset["name"], location, asset["duration"], rate, has_sound)


def _frames(zero: RationalTime, start: float, end: float) -> TimeRange:
    """The whole frames that are nearest to some seconds of a file."""
    first, last = round(start * zero.rate), round(end * zero.rate)
    return TimeRange(
        zero + RationalTime(first, zero.rate), RationalTime(max(last - first, 1), zero.rate)
    )


def _first_frame(location: str, rate: float) -> RationalTime:
    """The timecode that a camera gave the file's start, which is where editors count from."""
    with suppress(MediaError, OSError, ValueError):
        if Path(location).is_absolute() and Path(location).is_file():
            with open_container(Path(location)) as container:
                for tags in (container.metadata, *(each.metadata for each in container.streams)):
                    if timecode := tags.get("timecode") or tags.get("TIMECODE"):
                        return RationalTime(opentime.from_timecode(timecode, rate).value, rate)
    return RationalTime(0, rate)
