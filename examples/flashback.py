"""Find a moment by what it shows, and save the frames of the five seconds before it.

python examples/flashback.py VIDEO "a bicycle leaning against a wall"
"""

import sys
from pathlib import Path

from lance_mmkg import MediaGraph, MediaIngestor, payload_buffers

FLASHBACK = """
    MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $text) DESC LIMIT 1
    UNWIND temporal_window(n, before=5) AS m WITH m WHERE m:Frame
    RETURN m.start_time AS time, m.blob_data AS jpeg ORDER BY time"""

video, text = sys.argv[1:]
graph = MediaGraph.create("library", exist_ok=True)
MediaIngestor(graph).ingest(video)

frames = graph.query(FLASHBACK, {"text": text})
for time, jpeg in zip(frames["time"].to_pylist(), payload_buffers(frames["jpeg"]), strict=True):
    path = Path(f"flashback-{time:%H-%M-%S.%f}.jpg")
    path.write_bytes(jpeg)  # The buffer points into the graph's own data file.
    print(path)
