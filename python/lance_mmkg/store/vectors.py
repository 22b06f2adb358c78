"""Giving a graph another model's vectors. Only their columns are written, never a payload."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lance_mmkg.store.commit import Draft
from lance_mmkg.store.edits import TableEdit, write_rows
from lance_mmkg.store.indexing import drop_index
from lance_mmkg.store.invalidation import note_edited
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.record import IndexTuning
from lance_mmkg.store.rows import Batch
from lance_mmkg.store.schema import MEDIA, TEXT_VECTORS

VectorsOf = Callable[[list[str]], Sequence[np.ndarray | None]]


def replace_embeddings(draft: Draft, model: str, dim: int, vectors_of_ids: VectorsOf) -> None:
    """Set every media node's embedding. An index is dropped, and the next refresh builds it."""
    drop_index(draft)
    if dim != draft.record.embedding_dim:
        column = pa.field("embedding", pa.list_(pa.float32(), dim))
        draft.change(MEDIA, lambda head: head.drop_columns([column.name]), keeps_numbers=True)
        draft.change(MEDIA, lambda head: head.add_columns(column), keeps_numbers=True)
        note_edited(draft, MEDIA, column.name)
    _set_vectors(draft, MEDIA, "id", "embedding", vectors_of_ids).apply(draft)
    index = draft.record.index and IndexTuning(trained_rows=0)
    draft.record = replace(draft.record, embedding_model=model, embedding_dim=dim, index=index)


def replace_text_vectors(
    draft: Draft, model: str, vectors_of_texts: VectorsOf, missing: pa.Table
) -> None:
    """Set every sentence vector, and add those of `missing`, which has the other columns."""
    edit = _set_vectors(draft, TEXT_VECTORS, "text", "vector", vectors_of_texts)
    schema = draft.base.table(TEXT_VECTORS).schema
    if missing.num_rows:
        vectors = vectors_of_texts(missing["text"].to_pylist())
        rows = missing.append_column("vector", pa.array(vectors, schema.field("vector").type))
        edit.added += write_rows(draft.base, TEXT_VECTORS, Batch(rows, TEXT_VECTORS, schema).rows)
    edit.apply(draft)
    draft.record = replace(draft.record, text_model=model)


def _set_vectors(
    draft: Draft, name: str, key: str, column: str, vectors_of: VectorsOf
) -> TableEdit:
    edit = TableEdit(draft.current, name)
    for fragment in edit.base.table(name).get_fragments():
        rows = fragment.to_table(columns=[key], with_row_address=True)
        edit.set_column(rows[ADDRESS], column, vectors_of(rows[key].to_pylist()))
    return edit
