"""A made-up media library, as plain Python objects and as a graph."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

from lance_mmkg import MediaGraph

PEOPLE = {"Ada Lovelace": "Acme", "Bob Stone": "Acme", "CEO": "Initech", "Dana Cruz": None}
OBJECTS = ["car", "chart", "dog", "laptop"]
PLACES = ["office", "street"]
SOUNDS = ["applause", "laughter", "music"]
LINES = [
    "The budget is tight this year.",
    "Thanks, Ada Lovelace, for the chart.",
    "Can we ship in March?",
    "Our budget doubled, and Bob Stone knows why.",
    "Welcome to the office.",
    "Any questions?",
]


@dataclass(eq=False)
class Asset:
    name: str
    kind: str
    duration: float
    recorded_at: datetime | None


@dataclass(eq=False)
class Node:
    id: str
    asset: Asset
    start: float
    end: float
    text: str | None = None
    vector: list[float] | None = None
    shows: dict[str, float] = field(default_factory=dict)
    """The confidence of each entity that it shows or sounds like."""
    speaker: str | None = None
    clips: list["Node"] = field(default_factory=list)
    next: "Node | None" = None

    @property
    def length(self):
        return self.end - self.start

    @property
    def people(self):
        return sorted(name for name in self.shows if name in PEOPLE)

    @property
    def objects(self):
        return sorted(name for name in self.shows if name in OBJECTS)

    @property
    def mentions(self):
        return [name for name in [*PEOPLE, *OBJECTS, *PLACES] if name in (self.text or "")]

    def gap(self, other):
        """NaN across assets, so that no comparison holds."""
        return other.start - self.end if self.asset is other.asset else float("nan")

    def overlaps(self, other):
        first, second = sorted([self, other], key=lambda node: node.start)
        meet = second.start < first.end or first.start == second.start
        return meet and self.asset is other.asset


ASSETS = [
    Asset("meeting.mp4", "video", 90.0, datetime(2026, 1, 31, 9, 30, tzinfo=UTC)),
    Asset("keynote.mp4", "video", 70.0, datetime(2026, 3, 7, 18, 0, tzinfo=UTC)),
    Asset("drive.mov", "video", 30.0, datetime(2025, 11, 2, 14, 5, tzinfo=UTC)),
    Asset("podcast.wav", "audio", 40.0, None),
    Asset("team.jpg", "image", 0.0, datetime(2026, 3, 20, 8, 0, tzinfo=UTC)),
]
FRAMES, CLIPS, SPEECH, NOISES = [], [], [], []
_draw = random.Random(7)


def _frame(asset, second, cast):
    shows = {name: _draw.randrange(32, 64) / 64 for name in cast if _draw.random() < 0.8}
    vector = [_draw.uniform(0.1, 1) for _ in range(4)]
    return Node(f"{asset.name[0]}-f{second:02}", asset, second, second, None, vector, shows)


def _add_pictures(asset):
    cuts = [0, *sorted(_draw.sample(range(2, int(asset.duration) - 1), int(asset.duration) // 10))]
    frames, clips = [], []
    for start, end in pairwise([*cuts, int(asset.duration)]):
        cast = [*_draw.sample(list(PEOPLE)[:3], _draw.randrange(3)), *_draw.sample(OBJECTS, 2)]
        own = [_frame(asset, at, [*cast, PLACES[start % 2]]) for at in range(start, end)]
        shows = {name: score for frame in own for name, score in frame.shows.items()}
        clips.append(
            Node(f"{asset.name[0]}-c{start:02}", asset, start, end, None, own[0].vector, shows)
        )
        for frame in own:
            frame.clips = clips[-1:]
        frames += own
    for node, following in [*pairwise(frames), *pairwise(clips)]:
        node.next = following
    FRAMES.extend(frames)
    CLIPS.extend(clips)


def _add_sound(asset):
    at = 0.5
    while (end := at + _draw.randrange(3, 20) / 4) < asset.duration:
        node = Node(f"{asset.name[0]}-s{at:05.2f}", asset, at, end)
        node.clips = [clip for clip in CLIPS if clip.overlaps(node)]
        if _draw.random() < 0.25:
            node.shows = {_draw.choice(SOUNDS): 0.75}
            NOISES.append(node)
        else:
            node.text, node.speaker = _draw.choice(LINES), _draw.choice([*PEOPLE, "CEO", None])
            SPEECH.append(node)
        at = end + _draw.choice([0, 0.25, 1, 3.5])


for _asset in ASSETS[:3]:
    _add_pictures(_asset)
for _asset in [*ASSETS[:2], ASSETS[3]]:
    _add_sound(_asset)
FRAMES.append(_frame(ASSETS[4], 0, [*list(PEOPLE)[:3], "office"]))
SEGMENTS = SPEECH + NOISES
MEDIA = FRAMES + CLIPS + SEGMENTS


def build(folder):
    """The graph. An asset's id, and an entity's, is its name after a `#`."""
    graph = MediaGraph.create(folder, embedding_dim=4)
    graph.add_types(entities=["COMPANY"], edges={"WORKS_FOR": ("Person", "Company")})
    media, temporal, semantic = [], [], []

    def edge(source, kind, target, **more):
        return {"source_id": source, "type": kind, "target_id": target, **more}

    for kind, nodes in {"IMAGE": FRAMES, "VIDEO_CLIP": CLIPS, "AUDIO_SEGMENT": SEGMENTS}.items():
        for node in nodes:
            times = {"start_time": float(node.start), "end_time": float(node.end)}
            content = {"text": node.text, "embedding": node.vector, "blob_data": node.id.encode()}
            media.append(
                {"id": node.id, "type": kind, "asset_id": f"#{node.asset.name}"} | times | content
            )
            temporal += [edge(node.id, "PART_OF", clip.id) for clip in node.clips]
            if node.next:
                temporal.append(
                    edge(node.id, "NEXT_FRAME" if kind == "IMAGE" else "NEXT_SCENE", node.next.id)
                )
            for name, score in node.shows.items():
                link = "APPEARS_IN" if name in PEOPLE else "CONTAINS"
                semantic.append(
                    edge(node.id, link, f"#{name}", confidence=score, origin="detector")
                )
            semantic += [edge(node.id, "MENTIONED", f"#{name}") for name in node.mentions]
            if node.speaker:
                semantic.append(edge(node.id, "SPOKEN_BY", f"#{node.speaker}"))
    semantic += [edge(f"#{name}", "WORKS_FOR", f"#{firm}") for name, firm in PEOPLE.items() if firm]
    kinds = {
        "PERSON": PEOPLE,
        "OBJECT": OBJECTS,
        "LOCATION": PLACES,
        "SOUND": SOUNDS,
        "COMPANY": ["Acme", "Initech"],
    }
    entities = [
        {"id": f"#{name}", "type": kind, "name": name}
        for kind, names in kinds.items()
        for name in names
    ]
    graph.append(
        media,
        temporal,
        semantic,
        entities,
        assets=[{"id": f"#{it.name}", **vars(it)} for it in ASSETS],
    )
    return graph
