"""A transaction's steps, ready to be applied to whichever version is the latest."""

from dataclasses import dataclass, field
from typing import Protocol
from uuid import uuid4

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.store.additions import Additions
from lance_mmkg.store.commit import Draft
from lance_mmkg.store.model_names import with_models
from lance_mmkg.store.schema import TEXT_VECTORS


class Step(Protocol):
    """A change that is worked out anew in each attempt at a commit. It pickles."""

    def apply(self, draft: Draft) -> None:
        """Check the change against `draft.current`, and make it."""


@dataclass
class Staged:
    """Work that is written but not committed. It pickles small: it holds no appended payload."""

    graph_id: str
    model: str | None = None
    text_model: str | None = None
    id: str = field(default_factory=lambda: uuid4().hex)
    steps: list[Step] = field(default_factory=list)

    @property
    def additions(self) -> list[Additions]:
        """The steps that add rows."""
        return [step for step in self.steps if isinstance(step, Additions)]

    def apply(self, draft: Draft) -> None:
        """Make the steps in order, each on what the one before has left."""
        if self.graph_id != draft.record.graph_id:
            raise InvalidInputError("these rows were staged for another graph")
        later = self.additions
        has_text_vectors = any(TEXT_VECTORS in step.keys for step in later)
        text_model = self.text_model if has_text_vectors else None
        draft.record = with_models(draft.base, self.model, text_model)
        for step in self.steps:
            if isinstance(step, Additions):
                later = later[1:]
                step.apply(draft, later)
            else:
                step.apply(draft)
