"""Making test footage with the ffmpeg program, and reading results back with it."""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.media.pictures import read_picture
from lance_mmkg.store import MEDIA, TEMPORAL_EDGES
from PIL import Image

BIKES_CUTS = [1.2, 3.04, 5.48, 7.48, 9.68]
RATE = 8000


def ffmpeg(*arguments, data=None):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=data or b"", capture_output=True, check=True).stdout


def probe(path):
    """The file's streams by kind, and its format."""
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", str(path)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {stream["codec_type"]: stream for stream in found["streams"]} | found


def make_beacon(path, seconds=3, size="160x120", rate=25, *options, sound_rate=44100):
    """Grey footage that flashes white and beeps in the middle of each second."""
    on = "between(mod(t,1),0.5,0.699)"
    picture = f"color=gray:s={size}:r={rate}:d={seconds},drawbox=w=iw:h=ih/4:c=white:t=fill"
    inputs = ["-f", "lavfi", "-i", f"{picture}:enable='{on}'"]
    if sound_rate:
        inputs += [
            "-f",
            "lavfi",
            "-i",
            f"aevalsrc='0.5*sin(6283*t)*{on}':s={sound_rate}:d={seconds}",
        ]
    ffmpeg(*inputs, *options, path)
    return path


def flash_times(path):
    """When the picture brightens, by each frame's own timestamp."""
    command = ["ffprobe", "-v", "error", "-select_streams", "v", "-of", "json"]
    command += ["-show_entries", "packet=pts_time", str(path)]
    packets = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    times = np.sort([float(packet["pts_time"]) for packet in packets["packets"]])
    lit = grey_frames(path).max(axis=(1, 2)) > 200
    return times[np.flatnonzero(lit & ~np.r_[False, lit[:-1]])]


def beep_times(path):
    raw = ffmpeg("-i", path, "-vn", "-ac", 1, "-ar", RATE, "-f", "f32le", "-")
    return onsets(np.frombuffer(raw, np.float32), RATE)


def onsets(samples, rate):
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    return loud[np.diff(loud, prepend=-rate) > rate // 20] / rate


def grey_frames(path, size=(32, 32)):
    """Every frame as ffmpeg shows it, rotation included."""
    scale = "scale={}:{}:flags=area".format(*size)
    options = ["-an", "-vsync", "passthrough", "-vf", scale, "-pix_fmt", "gray", "-f", "rawvideo"]
    raw = ffmpeg("-i", path, *options, "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, size[1], size[0]).astype(int)


def grey(jpeg, size=(32, 32)):
    return np.asarray(read_picture(jpeg).convert("L").resize(size, Image.Resampling.BOX), int)


class ColourEmbedder:
    """A user's own embedder: a picture's mean colour in each quarter. It counts its pictures."""

    name = "quarter-colours"
    dim = 12
    seen = 0

    def embed_images(self, images):
        self.seen += len(images)
        quarters = [read_picture(image).resize((2, 2), Image.Resampling.BOX) for image in images]
        vectors = np.array([np.ravel(quarter) for quarter in quarters], np.float32) + 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def colour_graph(path):
    return MediaGraph.create(str(path), embedder=ColourEmbedder())


def quiet_ingestor(path, **options):
    """An ingestor that loads no model."""
    return MediaIngestor(colour_graph(path), speech=False, sounds=False, **options)


@dataclass
class Node:
    id: str
    start: float
    end: float
    payload: bytes
    text: str | None
    embedding: list | None
    metadata: dict


def nodes(graph, node_type, asset_id=None):
    """Nodes of one type, in time order."""
    table = graph.table(MEDIA).to_table()
    for name in ("start_time", "end_time"):
        table = table.append_column(f"{name}_us", table[name].cast(pa.int64()))
    rows = [
        row
        for row in table.to_pylist()
        if row["type"] == node_type and asset_id in (None, row["asset_id"])
    ]
    rows.sort(key=lambda row: (row["asset_id"], row["start_time"]))
    return [
        Node(
            row["id"],
            row["start_time_us"] / 1e6,
            row["end_time_us"] / 1e6,
            payload,
            row["text"],
            row["embedding"],
            row["metadata"],
        )
        for row, payload in zip(rows, graph.payloads([row["id"] for row in rows]), strict=True)
    ]


def edges(graph, edge_type):
    rows = graph.table(TEMPORAL_EDGES).to_table().to_pylist()
    return sorted((row["source_id"], row["target_id"]) for row in rows if row["type"] == edge_type)


def saved(node, folder):
    path = folder / f"{node.id}.mp4"
    path.write_bytes(node.payload)
    return path
