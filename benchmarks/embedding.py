"""The default picture model in int8 beside open_clip in float32: speed, start-up and agreement.

    python benchmarks/embedding.py ../shared/media

Agreement uses one picture from each file in the folder and the texts of search_queries.tsv.
"""

import argparse
import csv
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from lance_mmkg.errors import MediaError
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.models import picture_model
from lance_mmkg.models.clip import Clip
from PIL.Image import Image

Encoder = Callable[[list], np.ndarray]

FIRST_QUERIES = {
    "ours": "from lance_mmkg.models import picture_model; picture_model().embed_texts(['a cat'])",
    "peer": "from lance_mmkg.models.clip import Clip;"
    "Clip('ViT-B-16-SigLIP2/webli', 'cpu').encode_texts(['a cat'])",
}


def compare(what: str, items: Sequence, batch: int, ours: Encoder, peer: Encoder) -> list:
    """Time the two in turn on each batch, print the figures, and give both sets of vectors."""
    batches = [list(items[start : start + batch]) for start in range(0, len(items), batch)]
    times, vectors = ([], []), ([], [])
    for encode in (ours, peer):
        encode(batches[0][:1])
    for inputs in batches:
        for side, encode in enumerate((ours, peer)):
            # Lets the other library's threads stop spinning.
            time.sleep(0.05)
            start = time.perf_counter()
            vectors[side].extend(encode(inputs))
            times[side].append((time.perf_counter() - start) * 1000 / len(inputs))
    units = [side / np.linalg.norm(side, axis=1, keepdims=True) for side in map(np.array, vectors)]
    cosines = (units[0] * units[1]).sum(axis=1)
    fast, slow = np.median(times, axis=1)
    print(
        f"| {what} | {fast:.0f} ms | {slow:.0f} ms | {slow / fast:.1f}x "
        f"| {cosines.mean():.4f} | {cosines.min():.4f} |"
    )
    return units


def first_query_seconds(side: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_QUERIES[side]], check=True)
    return time.perf_counter() - start


def pictures_in(folder: Path) -> dict[str, Image]:
    pictures = {}
    for path in sorted(folder.iterdir()):
        try:
            for picture in payload_pictures(path.read_bytes()):
                pictures[path.name] = picture
        except MediaError:
            continue
    return pictures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("media", type=Path)
    pictures = pictures_in(parser.parse_args().media)
    with Path(__file__).with_name("search_queries.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        queries = {row["query"]: row["files"].split() for row in rows if row["kind"] == "shown"}

    model = picture_model()
    peer = Clip(model.name, "cpu")
    print("| Work | Ours | open_clip, float32 | Faster by | Mean cosine | Least cosine |")
    print("|---|---|---|---|---|---|")
    texts = compare("A text query", list(queries), 1, model.embed_texts, peer.encode_texts)
    frames = compare(
        "A frame, in batches of 4",
        [*pictures.values()],
        4,
        model.embed_images,
        peer.encode_pictures,
    )
    fast, slow = map(first_query_seconds, FIRST_QUERIES)
    print(f"| A new process's first query | {fast:.1f} s | {slow:.1f} s | {slow / fast:.0f}x | | |")

    print(f"\nRight file first, of {len(queries)} queries over {len(pictures)} pictures:")
    names = np.array(list(pictures))
    for text_kind, text_vectors in zip(("int8", "float32"), texts, strict=True):
        for frame_kind, frame_vectors in zip(("int8", "float32"), frames, strict=True):
            firsts = names[(text_vectors @ frame_vectors.T).argmax(axis=1)]
            right = sum(
                any(fnmatch(first, glob) for glob in globs)
                for first, globs in zip(firsts, queries.values(), strict=True)
            )
            print(f"  {text_kind} texts, {frame_kind} frames: {right}")


if __name__ == "__main__":
    main()
