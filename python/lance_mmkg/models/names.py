"""Finding the names of people and places in a transcript."""

import threading
from typing import Any, Literal, NamedTuple

from lance_mmkg.models.hub import model_source
from lance_mmkg.models.loading import loading, once, quiet_transformers, torch_device

NAME_MODEL = "dslim/bert-base-NER"

_LEAST_CONFIDENCE = 0.7
_KINDS: dict[str, Literal["PERSON", "LOCATION"]] = {"PER": "PERSON", "LOC": "LOCATION"}
# The pipeline's tokenizer cannot be used by two threads at once.
_FINDING = threading.Lock()


class Name(NamedTuple):
    type: Literal["PERSON", "LOCATION"]
    text: str
    confidence: float


def find_names(text: str) -> list[Name]:
    """The people and places that an English text names, as it spells them."""
    if not text.strip():
        return []
    pipeline = _load()
    with _FINDING:
        found = pipeline(text)
    names: list[Name] = []
    previous_end = 0
    for part in found:
        kind, start, end = _KINDS.get(part["entity_group"]), part["start"], part["end"]
        if kind is None:
            continue
        # The model often ends a name at its hyphen, as in Jean-Luc.
        if names and names[-1].type == kind and text[previous_end:start] in ("", "-"):
            start = previous_end - len(names.pop().text)
        names.append(Name(kind, text[start:end], float(part["score"])))
        previous_end = end
    return [name for name in names if name.confidence >= _LEAST_CONFIDENCE]


@once
def _load() -> Any:
    with loading(NAME_MODEL), quiet_transformers():
        from transformers import pipeline

        # "first" keeps words whole; with a stride, a long text is read in windows, not cut short.
        return pipeline(
            "token-classification",
            model_source(NAME_MODEL),
            aggregation_strategy="first",
            stride=64,
            device=torch_device(),
        )
