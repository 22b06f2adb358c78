"""What `--entities` finds and costs, beside the float32 detector on every frame.

    python benchmarks/object_accuracy.py GRAPH [ASSET...]

A finding is a class in a frame, or in a clip. One is sure if its confidence is at least 0.97.
"""

import argparse
import os
import time

from lance_mmkg import MediaGraph
from lance_mmkg.knowledge.objects import objects_in
from lance_mmkg.models.detector import detect_objects, fitted
from lance_mmkg.models.picture import as_picture

FRAMES = """
    MATCH (a:Asset)<-[:IN_ASSET]-(f:Frame)-[:PART_OF]->(c:Clip)
    WHERE $names = [] OR a.name IN $names
    RETURN f.id AS frame, c.id AS clip, f.blob_data AS jpeg ORDER BY a.name, f.start_time"""
SURE = 0.97


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("assets", nargs="*")
    arguments = parser.parse_args()
    frames = MediaGraph.open(arguments.graph).query(FRAMES, {"names": arguments.assets}).to_pydict()
    ways = {
        "int8": objects_in,
        "float32": lambda jpegs: (detect_objects(fitted(as_picture(each))) for each in jpegs),
    }
    found = {}
    for precision, look in ways.items():
        os.environ["MMKG_PRECISION"] = precision
        list(look(frames["jpeg"][:1]))
        started = time.process_time()
        found[precision] = list(look(frames["jpeg"]))
        seconds = time.process_time() - started
        print(f"{precision}: {seconds:.1f} processor seconds for {len(frames['jpeg'])} frames")
    for unit in ("frame", "clip"):
        (new, sure_new), (old, sure_old) = (
            [
                {
                    (id_, thing.name)
                    for id_, things in zip(frames[unit], each, strict=True)
                    for thing in things
                    if thing.confidence >= least
                }
                for least in (0, SURE)
            ]
            for each in found.values()
        )
        print(
            f"{unit}s: keeps {len(old & new)} of {len(old)} findings, and {len(sure_old & new)} of "
            f"{len(sure_old)} sure ones; adds {len(new - old)}, {len(sure_new - old)} of them sure"
        )


if __name__ == "__main__":
    main()
