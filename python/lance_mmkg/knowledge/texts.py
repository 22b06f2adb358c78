"""The sentence vectors that are stored with every transcript and caption."""

from collections.abc import Mapping

import pyarrow as pa

from lance_mmkg.models import SentenceModel
from lance_mmkg.models.sentence_english import EnglishSentenceModel
from lance_mmkg.models.siglip_checkpoints import SIGLIP
from lance_mmkg.store import GraphStore, Transaction
from lance_mmkg.store.record import Record

_MODELS = {model.name: model for model in (SentenceModel(), EnglishSentenceModel())}


def sentence_model_of(graph: GraphStore | Record) -> SentenceModel:
    """The recorded sentence model or, if that is none of ours, the picture model's match."""
    usual = EnglishSentenceModel if graph.embedding_model == SIGLIP.name else SentenceModel
    return _MODELS.get(graph.text_model or "") or _MODELS[usual.name]


def writable_text_model(graph: GraphStore) -> str | None:
    """The model for new sentence vectors. None if the graph's are the user's own."""
    name = sentence_model_of(graph).name
    return name if graph.text_model in (None, name) else None


def add_text_vectors(
    transaction: Transaction, texts: Mapping[str, str], asset_id: str | None = None
) -> None:
    """Store a vector for each node id's text, by the model that the transaction names."""
    if not texts:
        return
    model = _MODELS[transaction.text_model or ""]
    vectors = model.embed(list(texts.values())).reshape(-1)
    rows = {
        "node_id": pa.array(texts.keys(), pa.string()),
        "asset_id": pa.array([asset_id] * len(texts), pa.string()),
        "text": pa.array(texts.values(), pa.string()),
        "vector": pa.FixedSizeListArray.from_arrays(pa.array(vectors), model.dim),
    }
    transaction.append(text_vectors=pa.table(rows))
