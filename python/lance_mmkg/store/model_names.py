"""Keeping the vectors of different models apart."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lance_mmkg.errors import MmkgError, ModelError
from lance_mmkg.store.record import Record
from lance_mmkg.store.schema import MEDIA
from lance_mmkg.store.snapshot import Snapshot


def with_models(base: Snapshot, model: str | None, text_model: str | None = None) -> Record:
    """The record once it has taken vectors from these models, or a `ModelError` if it cannot."""
    record = base.record
    if model is not None and record.embedding_model is None:
        if base.table(MEDIA).count_rows("embedding IS NOT NULL"):
            raise ModelError(
                f"this graph holds vectors that were brought to it, from no recorded model, so it "
                f"cannot take those of {model}; use a new graph, or `mmkg reembed`"
            )
        record = replace(record, embedding_model=model)
    if model is not None:
        require_model(record, model)
    if text_model is not None and record.text_model not in (None, text_model):
        raise ModelError(_mixing("sentence vectors", record.text_model, text_model))
    return replace(record, text_model=record.text_model or text_model)


def as_recorded(record: Record, model: str, full_name: Callable[[str], str]) -> str:
    """A model's name as the graph spells it, if it is the graph's model."""
    recorded = record.embedding_model
    if recorded is None or recorded == model:
        return model
    with suppress(MmkgError):  # The user's own model has only its label.
        if full_name(recorded) == full_name(model):
            return recorded
    return model


def require_model(record: Record, model: str) -> None:
    if record.embedding_model not in (None, model):
        raise ModelError(_mixing("vectors", record.embedding_model, model))


def _mixing(vectors: str, recorded: str | None, given: str) -> str:
    return (
        f"this graph's {vectors} were made by {recorded}, and cannot be compared with those of "
        f"{given}; use that model, or change it with `mmkg reembed`"
    )
