"""How well people are told apart across files, and who is said to speak when.

usage: python benchmarks/people_accuracy.py [--faces DIR] [--voices DIR] [--meetings DIR]

For faces and voices, DIR has a folder of photos or recordings for each person, and each file is one
asset. For meetings, it has recordings and an `.rttm` file of their turns.
"""

import argparse
import time
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import combinations, permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav, read_samples

_STEPS_A_SECOND = 100
_COLLAR_STEPS = 25
_LINKS = """
    MATCH (n)-[:DEPICTS|SPOKEN_BY]->(p:Person)
    RETURN n.asset_id AS file, p.id AS person, toFloat(n.start_time) AS start,
           toFloat(n.end_time) AS end, n.box.width AS width"""


def across_files(graph: MediaGraph, folder: Path, is_sound: bool) -> None:
    """A file counts as its largest face's, or its longest speaker's. One with nobody is alone."""
    files = sorted(folder.glob("*/*"))

    nodes = [_node(file, is_sound) for file in files]
    graph.append(nodes)
    graph.enrich(people=True)
    shares: dict[str, Counter] = defaultdict(Counter)
    for row in graph.query(_LINKS).to_pylist():
        shares[row["file"]][row["person"]] += row["width"] or row["end"] - row["start"]
    found = [max(shares[n["id"]], key=shares[n["id"]].get, default=n["id"]) for n in nodes]
    labels = [(file.parent, person) for file, person in zip(files, found, strict=True)]
    pairs = Counter((a[0] == b[0], a[1] == b[1]) for a, b in combinations(labels, 2))
    right, missed, wrong = pairs[True, True], pairs[True, False], pairs[False, True]
    print(
        f"{len(files)} files of {len({file.parent for file in files})} people: "
        f"{len(graph.people())} found, pairwise F1 {2 * right / (2 * right + missed + wrong):.3f} "
        f"({right} pairs right, {missed} missed, {wrong} wrong)"
    )


def _node(file: Path, is_sound: bool) -> dict:
    # Assets are enriched in the order of their ids, which this shuffles.
    id_ = sha256(f"{file.parent.name}/{file.name}".encode()).hexdigest()
    node = {"id": id_, "asset_id": id_, "start_time": 0}
    if not is_sound:
        return node | {"type": "IMAGE", "end_time": 0, "blob_data": file.read_bytes()}
    sound = read_samples(file.read_bytes())
    speech = {"type": "AUDIO_SEGMENT", "text": "some words", "blob_data": encode_wav(sound)}
    return node | speech | {"end_time": len(sound) / SAMPLE_RATE}


def diarization(graph: MediaGraph, folder: Path) -> None:
    """The error of stored segments, counting overlapped speech, with a collar and without."""
    turns = defaultdict(list)
    for fields in map(str.split, next(folder.glob("*.rttm")).read_text().splitlines()):
        start = float(fields[3])
        turns[fields[1]].append((fields[7], start, start + float(fields[4])))
    ingestor, totals = MediaIngestor(graph, people=True, sounds=False), np.zeros((2, 4))
    for name, said in turns.items():
        asset = ingestor.ingest(next(folder.glob(f"{name}.*"))).asset_id
        rows = [row for row in graph.query(_LINKS).to_pylist() if row["file"] == asset]
        found = [(row["person"], row["start"], row["end"]) for row in rows]
        steps = round(max(end for *_, end in said + found) * _STEPS_A_SECOND) + 1
        truth, guess = _activity(said, steps), _activity(found, steps)
        changes = np.diff(truth, prepend=False).any(axis=0)
        is_far = np.convolve(changes, np.ones(2 * _COLLAR_STEPS + 1), "same") == 0
        totals += [_errors(truth[:, is_far], guess[:, is_far]), _errors(truth, guess)]
    for collar, (speech, *errors) in zip(("0.25 s", "no"), totals, strict=True):
        parts = "missed {:.1%}, false {:.1%}, confused {:.1%}".format(*np.array(errors) / speech)
        print(f"diarization error with {collar} collar: {sum(errors) / speech:.1%} ({parts})")
    speakers = {speaker for said in turns.values() for speaker, *_ in said}
    print(f"{len(speakers)} speakers, {len(graph.people())} found")


def _activity(turns: list[tuple[str, float, float]], steps: int) -> np.ndarray:
    speakers = sorted({speaker for speaker, *_ in turns})
    active = np.zeros((len(speakers), steps), bool)
    for speaker, *times in turns:
        active[speakers.index(speaker), slice(*(round(t * _STEPS_A_SECOND) for t in times))] = True
    return active


def _errors(truth: np.ndarray, guess: np.ndarray) -> list[int]:
    shared = truth.astype(int) @ guess.T
    shared = shared if len(truth) <= len(guess) else shared.T
    pairings = permutations(range(shared.shape[1]), len(shared))
    right = max(shared[:, list(order)].trace() for order in pairings)
    real, guessed = truth.sum(axis=0), guess.sum(axis=0)
    both = np.minimum(real, guessed).sum()
    return [real.sum(), real.sum() - both, guessed.sum() - both, both - right]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--faces", "--voices", "--meetings"):
        parser.add_argument(option, type=Path, metavar="DIR")
    for kind, folder in vars(parser.parse_args()).items():
        if folder:
            with TemporaryDirectory() as place:
                graph, started = MediaGraph.create(Path(place, "graph")), time.process_time()
                if kind == "meetings":
                    diarization(graph, folder)
                else:
                    across_files(graph, folder, kind == "voices")
                print(f"{kind}: {time.process_time() - started:.0f} processor seconds")


if __name__ == "__main__":
    main()
