"""Narrow by the graph and rank by vector: of the frames that come after a cut, which match best?

python examples/hybrid_search.py VIDEO "a bicycle leaning against a wall"
"""

import sys

from lance_mmkg import CypherQuery, DistanceMetric, MediaGraph, MediaIngestor, VectorSearch

AFTER_A_CUT = "MATCH (:Clip)-[:NEXT_SCENE]->(:Clip)<-[:PART_OF]-(f:Frame)"

video, text = sys.argv[1:]
graph = MediaGraph.create("library", exist_ok=True)
MediaIngestor(graph).ingest(video)

print("In pure Cypher:")
ranked = graph.query(
    f"""{AFTER_A_CUT}
    RETURN f.start_time, visual_similarity(f, $text) AS cosine ORDER BY cosine DESC LIMIT 3""",
    {"text": text},
)
for row in ranked.to_pylist():
    print(f"{row['f.start_time']:%X.%f}  {row['cosine']:.3f}")

print("With a vector rerank:")
vector = graph.embedder.embed_texts([text])[0]
nearest = VectorSearch("f.embedding").query_vector(vector).metric(DistanceMetric.Cosine).top_k(3)
candidates = CypherQuery(f"{AFTER_A_CUT} RETURN f.start_time, f.embedding")
for row in candidates.execute_with_vector_rerank(graph, nearest).to_pylist():
    print(f"{row['f.start_time']:%X.%f}  {1 - row['_distance']:.3f}")
