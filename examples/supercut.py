"""Cut a film from the moments that match some texts, using only the bytes in the graph.

python examples/supercut.py VIDEO "a bicycle leaning against a wall" "a taxi"
"""

import sys

from lance_mmkg import MediaGraph, MediaIngestor

video, *texts = sys.argv[1:]
graph = MediaGraph.create("library", exist_ok=True)
MediaIngestor(graph).ingest(video)

moments = []
for text in texts:
    (moment,) = graph.search(text, top_k=1)
    print(f"{text}: {moment.place}")
    moments.append(moment)

film = graph.supercut(moments, "supercut.mp4")
print(f"{film.path}: {film.duration:.1f} s")
