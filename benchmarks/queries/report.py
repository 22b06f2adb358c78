"""Turns pytest-benchmark's JSON into a Markdown table and a chart.

python benchmarks/queries/report.py RESULTS.json [CHART.svg]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

CHARTED = ["Flashback, by a text", "Five before a frame", "Person, above a threshold"]
OURS, PEER, INK = "#2a78d6", "#b9b8b2", "#52514e"

Runs = list[dict[str, Any]]


def load(path: Path) -> dict[str, Runs]:
    jobs = defaultdict(list)
    for run in json.loads(path.read_text())["benchmarks"]:
        facts = run["extra_info"]
        jobs[run["group"]].append({"median": run["stats"]["median"], **facts})
        for stack, median in facts.get("others", {}).items():
            jobs[run["group"]].append(facts | {"stack": stack, "median": median})
    return jobs


def print_table(jobs: dict[str, Runs]) -> None:
    print("| Job | Stack | Median ms | Ratio | p99 ms | First call ms | Right | Resident MB |")
    print("|---" * 8 + "|")
    for job, runs in jobs.items():
        for run in runs:
            cells = [
                job,
                run["stack"],
                f"{run['median'] * 1e3:.3f}",
                f"{run['median'] / run.get('baseline', runs[0]['median']):.2f}",
            ]
            for key, scale, digits in [
                ("p99", 1e3, 2),
                ("first", 1e3, 0),
                ("right", 1, 3),
                ("resident", 1e-6, 0),
            ]:
                cells.append(f"{run[key] * scale:.{digits}f}" if key in run else "")
            print("|", " | ".join(cells), "|")


def draw(jobs: dict[str, Runs], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 9, "text.color": INK})
    heights = [len(jobs[job]) + 0.5 for job in CHARTED]
    figure, panels = plt.subplots(
        len(CHARTED), figsize=(7, 5.5), height_ratios=heights, layout="constrained"
    )
    for job, panel in zip(CHARTED, panels, strict=True):
        runs = sorted(jobs[job], key=lambda run: -run["median"])
        colours = [OURS if run["stack"].startswith("lance-mmkg") else PEER for run in runs]
        bars = panel.barh(
            [run["stack"] for run in runs],
            [run["median"] * 1e3 for run in runs],
            0.6,
            color=colours,
        )
        panel.bar_label(bars, fmt="%.2f ms", padding=4)
        panel.set_title(job, loc="left", fontweight="bold")
        panel.set_xticks([])
        panel.margins(x=0.14)
        panel.tick_params(length=0, labelcolor=INK)
        panel.spines[:].set_visible(False)
    figure.suptitle("Median time of one call on 20,000 frames; each job has its own scale")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    results = load(Path(sys.argv[1]))
    print_table(results)
    if len(sys.argv) > 2:
        draw(results, Path(sys.argv[2]))
