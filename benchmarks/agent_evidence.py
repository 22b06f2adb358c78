"""How often the evidence that the agent gives its model holds the answer, on real media.

    python benchmarks/agent_evidence.py [--graph DIR] [--media DIR] [--misses]

The questions in agent_questions.tsv are model-labelled. Each lists all that its answer needs: words
that the prompt must hold, or `file@start-end` for a picture from those seconds. No chat model runs.
A stand-in keeps the prompt and gives no query of its own, so this measures the fixed workflow.
"""

import argparse
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lance_mmkg import MediaGraph
from lance_mmkg.models import ChatModel, Message
from search_recall import HERE, ingested, read_cases

CONTEXTS = (4_096, 32_768, 128_000)
PEOPLE = (
    ("Kennedy", "jfk_city_upon_a_hill.flac", 0, 60),
    ("Maria Lindqvist", "one-by-one-person-detection.mp4", 51, 69.5),
    ("Thom", "tears_of_steel.webm", 13, 29.5),
)
_FRAMES = """
    MATCH (f:Frame), (a:Asset) WHERE f.asset_id = a.id
    RETURN f.blob_data AS jpeg, a.name AS name, f.start_time AS time"""


class Listener(ChatModel):
    def __init__(self, context_tokens: int) -> None:
        self.context_tokens, self.prompt = context_tokens, Message("user", "")

    def _generate(self, messages: Sequence[Message], max_tokens: int) -> str:
        self.prompt = messages[-1]
        return ""


def missing(case: dict[str, str], prompt: Message, places: dict[bytes, list]) -> list[str]:
    """What the answer needs and the prompt lacks."""
    text = prompt.text.replace(case["question"], "").lower()
    shown = [place for jpeg in prompt.images for place in places[jpeg]]

    def is_given(need: str) -> bool:
        if picture := re.fullmatch(r"(.+)@([\d.]+)-([\d.]+)", need):
            file, start, end = picture[1], float(picture[2]), float(picture[3])
            return any(name == file and start <= time <= end for name, time in shown)
        return need.lower() in text

    return [need for need in case["needs"].split(" | ") if not is_given(need)]


def measure(graph: MediaGraph, show_misses: bool) -> None:
    frames, places = graph.query(_FRAMES), defaultdict(list)
    for jpeg, name, time in zip(*frames.columns, strict=True):
        places[jpeg.as_py()].append((name.as_py(), time.value / 1e6))
    for tokens in CONTEXTS:
        tallies = defaultdict(list)
        for case in read_cases("agent_questions.tsv"):
            model = Listener(tokens)
            graph.ask(case["question"], None, case["video"].split() or None, model=model)
            lacks = missing(case, model.prompt, places)
            for kind in ("all", case["kind"]):
                tallies[kind].append(not lacks)
            if show_misses and lacks:
                print(f"{case['question']!r} lacks {', '.join(lacks)}")
        counts = (f"{kind} {sum(marks)} of {len(marks)}" for kind, marks in tallies.items())
        print(f"{tokens:7,} tokens: {', '.join(counts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graph", help="a graph of the media, made here if it is not there yet")
    parser.add_argument("--media", type=Path, default=HERE.parents[1] / "shared" / "media")
    parser.add_argument("--misses", action="store_true", help="list each question that fails")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMKG_CONVERSATIONS"] = f"{scratch}/conversations.sqlite"
        # The tags go on a copy, since search_recall.py may share the graph.
        library = ingested(options.graph or Path(scratch, "library"), options.media)
        graph = MediaGraph.open(shutil.copytree(library.uri, Path(scratch, "tagged")))
        for name, video, start, end in PEOPLE:
            graph.tag(name, video_id=video, start=start, end=end)
        measure(graph, options.misses)


if __name__ == "__main__":
    main()
