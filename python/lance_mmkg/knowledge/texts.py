"""The sentence vectors that are stored with every transcript and caption."""

from collections.abc import Sequence

import pyarrow as pa

from lance_mmkg.models import SENTENCE_DIM, embed_sentences


def text_rows(
    node_ids: Sequence[str], texts: Sequence[str], asset_id: str | None = None
) -> pa.Table:
    """Rows of `TextVectors`, for a transaction whose `text_model` is `SENTENCE_MODEL`."""
    vectors = embed_sentences(texts).reshape(-1)
    return pa.table(
        {
            "node_id": pa.array(node_ids, pa.string()),
            "asset_id": pa.array([asset_id] * len(node_ids), pa.string()),
            "text": pa.array(texts, pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(pa.array(vectors), SENTENCE_DIM),
        }
    )
