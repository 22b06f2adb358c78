"""Whether a word on a slide finds that slide, and what reading the slides costs.

    python benchmarks/screen_text_accuracy.py [--speaker VIDEO]

It draws ten 1080p slides with three lines of 30-pixel type, and shows each for four seconds. The
speaker's video plays in a corner. It needs the program ffmpeg.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.knowledge.texts import sentence_model_of
from lance_mmkg.models.ocr import read_lines
from PIL import Image, ImageDraw

WORDS = """
    warehouse pension lawsuit firewall turbine vaccine mortgage satellite harvest tariff
    copper referendum glacier payroll insulin runway dividend asbestos subway trademark
    cement algebra ferry cotton uranium orchestra plumbing visa lithium stadium"""
ABSENT = "giraffe violin birthday volcano pancake submarine tennis wedding telescope cactus"
LINES = ("Next steps on the {}", "We reviewed the {} in March", "Open question: {}")
THEMES = (("white", "black"), ("#1b2a49", "#eeeeee"))
SECONDS = 4


def make_talk(folder: Path, slides: np.ndarray, speaker: Path | None) -> Path:
    for number, words in enumerate(slides):
        ground, ink = THEMES[number // 2 % 2]
        picture = Image.new("RGB", (1920, 1080), ground)
        pen = ImageDraw.Draw(picture)
        pen.text((120, 90), f"Planning, part {number + 1}", ink, font_size=60)
        for row, (line, word) in enumerate(zip(LINES, words, strict=True)):
            pen.text((160, 300 + 90 * row), line.format(word), ink, font_size=30)
        picture.save(folder / f"{number}.png", compress_level=1)
    command = ["ffmpeg", "-v", "error", "-r", f"1/{SECONDS}", "-i", str(folder / "%d.png")]
    filters = "[0]format=yuv420p,fps=5"
    if speaker:
        command += ["-stream_loop", "-1", "-i", str(speaker)]
        filters += "[slides];[1]fps=5,scale=400:-2[inset];[slides][inset]overlay=W-w-40:H-h-40"
    command += ["-filter_complex", filters, "-t", str(SECONDS * len(slides)), "-an"]
    subprocess.run([*command, "-preset", "ultrafast", str(folder / "talk.mp4")], check=True)
    return folder / "talk.mp4"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speaker", type=Path)
    speaker, slides = parser.parse_args().speaker, np.reshape(WORDS.split(), (-1, len(LINES)))
    with tempfile.TemporaryDirectory() as folder:
        graph = MediaGraph.create(Path(folder, "graph"))
        talk = make_talk(Path(folder), slides, speaker)
        MediaIngestor(graph, speech=False, sounds=False).ingest(talk)
        read_lines(np.zeros((32, 32, 3), np.uint8), 1)
        sentence_model_of(graph).embed_query("load")
        started = time.process_time()
        graph.enrich(ocr=True)
        cost = (time.process_time() - started) / (SECONDS * len(slides))
        lines = graph.query("MATCH (t:ScreenText) RETURN t.text")[0].to_pylist()
        print(f"{cost:.2f} processor seconds a second; {len(lines)} lines")
        found = 0
        for (number, _), word in np.ndenumerate(slides):
            (best,) = graph.search(str(word), top_k=1)
            times = np.array([best.timestamp_start, best.timestamp_end]) / SECONDS
            is_right = best.score > 0.5 and np.allclose(times, [number, number + 1], atol=0.3)
            found += is_right
            if not is_right:
                print(f"missed {word} on slide {number}: {best.place}, {best.score:.2f}")
        print(f"{found} of {slides.size} words find just their slide first")
        likely = [word for word in ABSENT.split() if graph.search(word, top_k=1)[0].score > 0.5]
        print(f"{len(likely)} of {len(ABSENT.split())} absent words find anything likely", *likely)


if __name__ == "__main__":
    main()
